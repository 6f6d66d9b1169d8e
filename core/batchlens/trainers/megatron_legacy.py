"""NVIDIA's Megatron-LM before Core, and Microsoft's Megatron-DeepSpeed."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from batchlens.common.arrays import Ints
from batchlens.config.config import Affects, Setting
from batchlens.config.kinds import choice, whole
from batchlens.config.settings import DATA_PATH, SEQ_LENGTH
from batchlens.findings import remarks
from batchlens.findings.finding import Finding
from batchlens.order.epochs import EpochRule
from batchlens.order.map_search import DescribedMaps, MapSearch
from batchlens.order.trainer_maps import PartLabel
from batchlens.plan.rules import BlendRule
from batchlens.schedule.batch_sizes import Training
from batchlens.schedule.evaluations import Evaluation
from batchlens.trainers.base import BLEND_SIZE, BUILDS_BLEND, CLOSING_ON_SET, LoggedArguments
from batchlens.trainers.megatron_family import (
    DATA_CACHE_PATH,
    FAMILY,
    NO_DATA_SHARDING,
    SEQUENCE_PARALLEL,
    STREAM_FLAGS,
    STREAM_PATHS,
    TRAIN_TOKENS,
    FamilyEvidence,
    LegacyBlend,
    MegatronFamily,
)

EXACT_EPOCHS = Setting(
    "train_data_exact_num_epochs", whole(1), "epochs to build of each train corpus", Affects.ORDER
)

# These two are for commits between releases. A log tells their values.
BLEND_LENGTH = Setting(
    "blend_length",
    choice("parts", "requests"),
    "the sum that gives a blend's length",
    Affects.ORDER,
)
EVALUATION_BATCH = Setting(
    "evaluation_batch",
    choice("current", "full"),
    "the batch size of evaluations during a ramp-up",
    Affects.EVALUATION,
)


@dataclass(frozen=True)
class Release:
    log_marker: str
    """The argument that first appears in its logs."""
    settings: tuple[Setting[Any], ...] = ()
    overhang: int = 0
    """See `EpochRule`."""
    blends_as_requested: bool = False
    """A blend is as long as its parts' requests, not as long as the parts."""
    hashed_names: bool = False
    """Whether its index maps are named by a hash of their description."""
    finetune_resets_counts: bool = False


_FROM_23_04: tuple[Setting[Any], ...] = (*STREAM_PATHS.values(), NO_DATA_SHARDING)
_23_06 = Release(
    DATA_CACHE_PATH.name,
    settings=(*_FROM_23_04, DATA_CACHE_PATH, EVALUATION_BATCH),
    finetune_resets_counts=True,
    overhang=1,
    blends_as_requested=True,
    hashed_names=True,
)
RELEASES = {
    "2.5": Release(""),
    "2.6": Release("empty_unused_memory_level"),
    "23.04": Release(
        "data_sharding",
        settings=(*_FROM_23_04, BLEND_LENGTH),
        blends_as_requested=True,
        finetune_resets_counts=True,
    ),
    "23.06": _23_06,
    "microsoft": replace(
        _23_06,
        log_marker=EXACT_EPOCHS.name,
        settings=(*_23_06.settings, TRAIN_TOKENS, EXACT_EPOCHS, SEQUENCE_PARALLEL),
    ),
}


class _Evidence(FamilyEvidence):
    def version_in_log(self, arguments: LoggedArguments, iteration_line: str) -> str | None:
        if not arguments:
            if "actual seqlen" in iteration_line:
                return "microsoft"
            return None
        marked = [name for name, release in RELEASES.items() if release.log_marker in arguments]
        return marked[-1] if marked else "2.5"

    def flags_in_lines(
        self, flags: LoggedArguments, version: str, logged: Ints, signs: Collection[str]
    ) -> LoggedArguments:
        silent_blend = BUILDS_BLEND in signs and BLEND_SIZE not in signs and len(logged) > 0
        if version == "23.04" and ("vocab_size" not in flags or silent_blend):
            return {BLEND_LENGTH.name: ("parts",)}
        if version == "23.06" and ("position_embedding_type" in flags or CLOSING_ON_SET in signs):
            return {EVALUATION_BATCH.name: ("full",)}
        return {}

    def owns_index_maps(self, label: PartLabel) -> bool:
        return label.naming == "dsc"


class MegatronLegacy(MegatronFamily):
    name = "megatron-legacy"
    versions = tuple(RELEASES)
    default_version = "23.06"
    evidence = _Evidence()

    @classmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        return (*FAMILY, *RELEASES[version].settings)

    @property
    def _release(self) -> Release:
        return RELEASES[self.version]

    def _remarks(self) -> Iterator[Finding]:
        if DATA_PATH in self.config and STREAM_PATHS["train"] in self.config:
            yield remarks.data_path_wins(STREAM_FLAGS)

    def _training(self) -> Training:
        tokens = self.config[TRAIN_TOKENS]
        if not tokens:
            return super()._training()
        samples = -(-tokens // self.config.require(SEQ_LENGTH, "with --train-tokens"))
        return replace(super()._training(), most_samples=samples)

    def _epoch_rule(self, stream: str) -> EpochRule:
        exactly = self.config[EXACT_EPOCHS] if stream == "train" else None
        return EpochRule(separate_below=0.80, overhang=self._release.overhang, exactly=exactly)

    def _blending(self, stream: str) -> BlendRule:
        stated = self.config[BLEND_LENGTH]
        return LegacyBlend(stated == "requests" if stated else self._release.blends_as_requested)

    def _evaluation(self, stream: str) -> Evaluation:
        size = self._global_batch_size() if self.config[EVALUATION_BATCH] == "full" else None
        return replace(super()._evaluation(stream), batch_size=size)

    def _finetune_resets_counts(self) -> bool:
        return self._release.finetune_resets_counts

    def _maps(self) -> MapSearch:
        if not self._release.hashed_names:
            return super()._maps()
        return DescribedMaps(
            config=self.config,
            naming="dsc",
            folders=self._cache_folders(),
            states_epochs=EXACT_EPOCHS in self._release.settings,
        )
