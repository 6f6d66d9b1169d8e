"""A trainer turns a config into a plan. It opens no corpus, and builds nothing."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from batchlens.common.arrays import Ints
from batchlens.config import settings as shared
from batchlens.config.config import Config, Setting
from batchlens.config.missing import Missing, known, or_missing
from batchlens.errors import DataError, MissingSetting, SettingError
from batchlens.findings.finding import Finding
from batchlens.order.dataset import WeightedCorpus
from batchlens.order.map_search import MapSearch, PlainlyNamedMaps
from batchlens.order.trainer_maps import PartLabel
from batchlens.plan.rules import BlendRule, MicroBatchLayout, Packing, RankLayout, SamplerRule
from batchlens.plan.run_plan import Passes, RunPlan, StreamPlan
from batchlens.schedule.batch_sizes import Step, Training
from batchlens.schedule.evaluations import Evaluation
from batchlens.schedule.skips import SkipRule
from batchlens.text.loader import TokenizerRules

LoggedArguments = Mapping[str, tuple[str, ...]]
"""A log's arguments by name, each as the words that a flag would take."""

# Signs in a log: lines that only some commits of a trainer print.
SPLIT_MATRIX = "split_matrix"
BUILDS_BLEND = "builds_blend"
BLEND_SIZE = "blend_size"
CLOSING_ON_SET = "closing_on_set"

ASK_BY_SAMPLE = "Ask by sample id, with --sample or --sample-id-range"

# A fault in one stream's settings is reported when that stream is read, or at start-up.
_STREAM_FAULTS = SettingError, DataError


class TrainerSigns:
    """How a trainer is recognised from its flags, its logs and its index maps."""

    identifying_flags: ClassVar[frozenset[str]] = frozenset()
    """Flags of the trainer's own data viewer, which no other trainer has."""
    must_be_named: ClassVar[bool] = False
    """True for one that is never a candidate merely because the flags fit it."""
    has_flags: ClassVar[bool] = True
    """False for one that is set up in Python. Flags point to it only if they fit no other."""
    always_logged: ClassVar[tuple[Setting[Any], ...]] = (shared.SEED, shared.SPLIT)
    """If a log lacks one of these, the row was lost, and the default would be a guess."""

    def version_in_log(self, arguments: LoggedArguments, iteration_line: str) -> str | None:
        """Return the version that wrote a log: "" if it cannot be told, None if it is not ours."""
        return None

    def flags_in_log(self, arguments: LoggedArguments) -> LoggedArguments:
        """Undo what the trainer did to its flags before it printed them."""
        return arguments

    def flags_in_lines(
        self, flags: LoggedArguments, version: str, logged: Ints, signs: Collection[str]
    ) -> LoggedArguments:
        """Return the settings that only the logged iterations, or other lines, can tell."""
        return {}

    def allows(self, version: str, config: Config) -> bool:
        """Return whether sources that do not name the version leave this one open."""
        return True

    def owns_index_maps(self, label: PartLabel) -> bool:
        """Return whether no other trainer labels its index maps like this."""
        return False


def another_name(name: str, setting: Setting[Any]) -> Setting[Any]:
    """Return one trainer's own name for a setting. An alias would apply to all trainers."""
    return replace(setting, name=name, aliases=(), help=f"the same as {setting.flag}")


class Trainer:
    """Subclasses override the steps of `plan`. A step may raise for a setting that it lacks."""

    name: ClassVar[str] = ""
    family: ClassVar[str] = ""
    """Forks within a family borrow each other's flags."""
    versions: ClassVar[tuple[str, ...]] = ("",)
    default_version: ClassVar[str] = ""
    evidence: ClassVar[TrainerSigns] = TrainerSigns()
    reader: ClassVar[str] = ""
    """The module in the trainer's own folder that reads its files: see `TrainerReader`."""
    first_step: ClassVar[int | None] = None
    step_name: ClassVar[str | None] = None
    """See `RunPlan` for these two."""
    stand_ins: ClassVar[Mapping[Setting[Any], Setting[Any]]] = {}
    """From each setting that is only another name, to the setting that it means."""
    most_corpora: ClassVar[int] = 254
    checks_document_table: ClassVar[bool] = False
    drops_empty_streams: ClassVar[bool] = False

    def __init__(self, config: Config, version: str) -> None:
        self.version = version
        # A commit between releases has settings of both, and its log lists them.
        own = dict.fromkeys(setting for each in self.versions for setting in self.settings(each))
        self.config = config.reading(own)  # `_defaults` looks at it.
        for stand_in, meant in self.stand_ins.items():
            if stand_in in self.config and not self.config.overrides(meant, stand_in):
                self.config = self.config.with_values({meant: self.config.values[stand_in]})
        self.config = self.config.without(self.stand_ins)
        self.config = self.config.with_defaults(
            {shared.DATA_PARALLEL_SIZE: "1", **self._defaults()}
        )

    @staticmethod
    def spelled_as_flags(word: str) -> list[str]:
        """Return our flags for a word in the trainer's own syntax. Other words stay."""
        return [word]

    @classmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        """Return this version's own settings, beyond those that every trainer shares."""
        return ()

    def plan(self) -> RunPlan:
        self._check_settings()
        return RunPlan(
            trainer=self.name,
            version=self.version,
            config=self.config,
            streams={stream: self._stream(stream) for stream in shared.STREAMS},
            global_batch_size=or_missing(self._global_batch_size),
            train_iters=or_missing(self._train_iters),
            training=or_missing(self._training),
            skipping=or_missing(self._skipping),
            rank_layout=or_missing(self._rank_layout),
            maps=MapSearch() if self.config[shared.RECOMPUTE] else self._maps(),
            tokenizers=self._tokenizers(),
            checks_document_table=self.checks_document_table,
            most_corpora=self.most_corpora,
            first_step=self.first_step,
            step_name=self.step_name,
            version_assumed=bool(self.version) and shared.TRAINER_VERSION not in self.config,
            remarks=tuple(self._remarks()),
            fused_blend=self.config.known(shared.TRAINER_CPU) == "arm",
            inherits_counts=self._inherits_counts(),
        )

    def corpora(self, stream: str) -> tuple[WeightedCorpus, ...] | Missing:
        return or_missing(lambda: tuple(self._corpora(stream)), _STREAM_FAULTS)

    def _stream(self, stream: str) -> StreamPlan:
        evaluation = partial(self._evaluation, stream)
        return StreamPlan(
            corpora=self.corpora(stream),
            num_samples=or_missing(partial(self._num_samples, stream)),
            packing=or_missing(partial(self._packing, stream)),
            blending=or_missing(partial(self._blending, stream)),
            sampler=or_missing(partial(self._sampler, stream)),
            layout=known(or_missing(partial(self._layout, stream))),
            evaluation=None if stream == "train" else or_missing(evaluation, _STREAM_FAULTS),
            dropped_if_empty=self.drops_empty_streams,
        )

    @property
    def _is_recorded(self) -> bool:
        """Whether a log or checkpoint names the run. A value that it lacks may not be default."""
        return any(given.implied for given in self.config.values.values())

    def _defaults(self) -> Mapping[Setting[Any], str]:
        return {}

    def _check_settings(self) -> None:
        """Raise where the trainer would refuse its flags."""

    def _remarks(self) -> Iterator[Finding]:
        """Yield one for each setting that does not do what its name suggests."""
        yield from ()

    def _tokenizers(self) -> TokenizerRules:
        return TokenizerRules()

    # Sample ids to windows.

    def _corpora(self, stream: str) -> list[WeightedCorpus]:
        return []

    def _num_samples(self, stream: str) -> int | None:
        return None

    def _packing(self, stream: str) -> Packing:
        return Packing()

    def _blending(self, stream: str) -> BlendRule:
        return BlendRule()

    def _maps(self) -> MapSearch:
        return PlainlyNamedMaps(self.config.map_folders)

    # Iterations to sample ids.

    def _global_batch_size(self) -> int:
        return self.config.require(shared.GLOBAL_BATCH_SIZE)

    def _train_iters(self) -> int | Passes | None:
        return self.config[shared.TRAIN_ITERS]

    def _training(self) -> Training:
        return Training((Step(0, self._global_batch_size()),))

    def _inherits_counts(self) -> str | None:
        """Return why the job starts at iteration 0 with a checkpoint's count, if it does."""
        return None

    def _rank_layout(self) -> RankLayout:
        return RankLayout()

    def _skipping(self) -> SkipRule:
        return SkipRule()

    def _evaluation(self, stream: str) -> Evaluation:
        raise MissingSetting(f"--trainer is needed to tell when the {stream} stream was read")

    def _sampler(self, stream: str) -> SamplerRule:
        return SamplerRule()

    def _layout(self, stream: str, purpose: str = "") -> MicroBatchLayout:
        micro = self.config.require(shared.MICRO_BATCH_SIZE, purpose)
        return MicroBatchLayout(micro, self.config.require(shared.DATA_PARALLEL_SIZE))
