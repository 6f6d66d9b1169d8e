"""What one source says."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from batchlens.config.config import SettingValue
from batchlens.config.path_maps import PathMap
from batchlens.config.settings import PATH_MAP, SCRIPT_ARGS
from batchlens.corpus.token_file import TokenFormat
from batchlens.findings.finding import Finding
from batchlens.order.trainer_maps import MappedRun
from batchlens.sources.logs.training_log import TrainingLog
from batchlens.storage.urls import without_secrets
from batchlens.trainers import unmodelled
from batchlens.trainers.registry import BY_NAME


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    iteration: int
    """The number of finished iterations."""
    consumed_samples: int | None
    resumed_after: int | None = None
    """The iteration at which the job that saved it began, if it tells."""
    consumed_valid_samples: int | None = None
    hides_earlier_jobs: bool = True
    """Whether it holds only the settings of the job that saved it."""
    hides_skips: bool = False
    """Whether its trainer forgets the skips that it has made."""


@dataclass(frozen=True)
class PublishedRun:
    """What is known of a run that is opened by its name, beyond its settings."""

    name: str
    checkpoints: tuple[int, ...]
    """The one named stepN has seen iterations 1 to N."""
    remark: str


@dataclass
class SourceConfig:
    values: dict[str, SettingValue] = field(default_factory=dict)
    """By setting name, not yet parsed. No words at all means "not set"."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The settings that the run may have had all the same, each with the reason."""
    flags_seen: set[str] = field(default_factory=set)
    folders: list[Path] = field(default_factory=list)
    """Where its relative paths may start from."""
    files: list[Path] = field(default_factory=list)
    """Every script, template and YAML file that reading it opened or looked for."""
    paths_named: list[str] = field(default_factory=list)
    """The files that a script looked for, as it names them."""
    corpora: list[Path] = field(default_factory=list)
    mapped_runs: list[MappedRun] = field(default_factory=list)
    map_folders: list[Path] = field(default_factory=list)
    listed_folder: Path | None = None
    find_runs: Callable[[], list["FoundRun"]] = list
    """Reads the logs and checkpoints under that folder, which most commands can do without."""
    unreadable: list[str] = field(default_factory=list)
    """The folders under those that could not be listed, each with the reason."""
    log: TrainingLog | None = None
    checkpoint: Checkpoint | None = None
    published: PublishedRun | None = None
    records_run: bool = False
    """Whether a trainer wrote it, so that it must agree with other such sources and with logs."""
    cautions: list[Finding] = field(default_factory=list)
    """What this source cannot show, though it could change the windows."""
    lacks_ranks: str | None = None
    """The name of a source that depends on a number of GPUs that it does not state."""
    save_folder: Path | None = None
    """The folder of all the run's checkpoints, where a trainer's own reader has found it."""
    token_format: TokenFormat | None = None
    recorded: object = None
    """See `Config` for these two."""

    def set(
        self,
        name: str,
        words: Sequence[str],
        origin: str,
        implied: bool = False,
        unknown: str | None = None,
    ) -> None:
        """Keep a value if it can matter. Settings end up in reports, so secrets are dropped."""
        if name in BY_NAME or name in unmodelled.NAMES:
            name = BY_NAME[name].name if name in BY_NAME else name
            self.values[name] = SettingValue(
                None, tuple(map(without_secrets, words)), origin, implied=implied, unknown=unknown
            )

    def words_of(self, name: str) -> tuple[str, ...]:
        given = self.values.get(name)
        return given.words if given else ()

    def lies_at(self, path: Path) -> None:
        # Logs and configs are as often in a subfolder of where the job ran as in that folder.
        folder = path.parent
        self.folders += [folder, folder.parent if folder.name not in ("", "..") else folder / ".."]


@dataclass(frozen=True)
class ReadOptions:
    """What the command line says about how its sources are read."""

    quickly: bool = False
    """Whether to read no more than opening a run needs."""
    moves: tuple[PathMap, ...] = ()
    script_arguments: tuple[str, ...] | None = None
    new_logs: Callable[[], list[Path]] = list
    """Lists the logs that the run's folders have gained."""
    logs_begun: Mapping[Path, TrainingLog] = field(default_factory=dict)
    """What was read of each log to sort its folder into runs."""

    @staticmethod
    def of(flags: SourceConfig, quickly: bool) -> "ReadOptions":
        moves = flags.words_of(PATH_MAP.name)
        arguments = flags.words_of(SCRIPT_ARGS.name)
        return ReadOptions(
            quickly,
            PATH_MAP.read(moves) if moves else (),
            SCRIPT_ARGS.read(arguments) if arguments else None,
        )


Reader = Callable[[list[Path], ReadOptions], SourceConfig]
"""Reads all the sources of one kind."""


@dataclass(frozen=True)
class FoundRun:
    """The logs, event files and checkpoint of one run, as found under a folder."""

    name: str
    made_of: str
    parts: tuple[tuple[Reader, Path], ...]
    sources: tuple[str, ...]
    """The words that open it."""
    logs_begun: Mapping[Path, TrainingLog] = field(compare=False)


def as_words(value: object) -> tuple[str, ...]:
    """Return a parsed value as the words that its flag would take."""
    if isinstance(value, list | tuple):
        return tuple(map(str, value))
    return () if value is None else (str(value),)
