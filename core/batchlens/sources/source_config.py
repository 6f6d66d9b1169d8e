"""What one source says."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from batchlens.config.config import SettingValue
from batchlens.order.trainer_maps import MappedRun
from batchlens.sources.logs.training_log import TrainingLog
from batchlens.trainers import unmodelled
from batchlens.trainers.choosing import BY_NAME


@dataclass
class SourceConfig:
    values: dict[str, SettingValue] = field(default_factory=dict)
    """By setting name, not yet parsed. No words at all means "not set"."""
    flags_seen: set[str] = field(default_factory=set)
    folders: list[Path] = field(default_factory=list)
    """Where its relative paths may start from."""
    corpora: list[Path] = field(default_factory=list)
    mapped_runs: list[MappedRun] = field(default_factory=list)
    map_folders: list[Path] = field(default_factory=list)
    listed_folders: list[Path] = field(default_factory=list)
    log: TrainingLog | None = None
    lacks_ranks: str | None = None
    """The name of a source that depends on a number of GPUs that it does not state."""

    def set(
        self,
        name: str,
        words: Sequence[str],
        origin: str,
        implied: bool = False,
        unknown: str | None = None,
    ) -> None:
        """Keep a value if it can matter."""
        if name in BY_NAME or name in unmodelled.NAMES:
            name = BY_NAME[name].name if name in BY_NAME else name
            self.values[name] = SettingValue(
                None, tuple(words), origin, implied=implied, unknown=unknown
            )

    def lies_at(self, path: Path) -> None:
        # Logs and configs are as often in a subfolder of where the job ran as in that folder.
        folder = path.parent
        self.folders += [folder, folder.parent if folder.name not in ("", "..") else folder / ".."]


def as_words(value: object) -> tuple[str, ...]:
    """A parsed value as the words that its flag would take."""
    if isinstance(value, list | tuple):
        return tuple(map(str, value))
    return () if value is None else (str(value),)
