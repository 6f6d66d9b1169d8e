"""NVIDIA's Megatron-LM before Core, and Microsoft's Megatron-DeepSpeed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from batchlens.config.config import Affects, Setting
from batchlens.config.kinds import whole
from batchlens.config.settings import DATA_PATH, SEQ_LENGTH
from batchlens.errors import TrainerStops
from batchlens.order.epochs import EpochRule
from batchlens.order.packed import PackedDataset
from batchlens.order.shuffled import ShuffledDataset
from batchlens.order.trainer_maps import MapFiles, PartLabel
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.schedule.batch_sizes import Resume
from batchlens.trainers.base import LoggedArguments
from batchlens.trainers.megatron_family import (
    DATA_CACHE_PATH,
    FAMILY,
    NO_DATA_SHARDING,
    STREAM_PATHS,
    TRAIN_TOKENS,
    MegatronFamily,
)

EXACT_EPOCHS = Setting(
    "train_data_exact_num_epochs", whole(1), "epochs of each train corpus", Affects.ORDER
)


@dataclass(frozen=True)
class Release:
    mark: str
    """The argument that first appears in its logs."""
    settings: tuple[Setting[Any], ...] = ()
    overhang: int = 0
    blends_as_requested: bool = False
    """A blend is as long as its parts' requests, not as long as the parts."""
    hashed_names: bool = False


_2023: tuple[Setting[Any], ...] = (*STREAM_PATHS.values(), NO_DATA_SHARDING)
RELEASES = {
    "2.5": Release(""),
    "2.6": Release("empty_unused_memory_level"),
    "23.04": Release("data_sharding", _2023, 0, True),
    "23.06": Release("data_cache_path", (*_2023, DATA_CACHE_PATH), 1, True, True),
    "microsoft": Release(
        EXACT_EPOCHS.name, (*_2023, DATA_CACHE_PATH, TRAIN_TOKENS, EXACT_EPOCHS), 1, True, True
    ),
}


class MegatronLegacy(MegatronFamily):
    name = "megatron-legacy"
    versions = tuple(RELEASES)
    default_version = "23.06"

    @classmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        return (*FAMILY, *RELEASES[version].settings)

    @classmethod
    def version_in_log(cls, arguments: LoggedArguments, iteration_line: str) -> str | None:
        if not arguments:
            return "microsoft" if "actual seqlen" in iteration_line else None
        marked = [version for version, release in RELEASES.items() if release.mark in arguments]
        return marked[-1] if marked else "2.5"

    @classmethod
    def wrote(cls, label: PartLabel) -> bool:
        return label.naming == "dsc"

    @property
    def release(self) -> Release:
        return RELEASES[self.version]

    def remarks(self) -> Iterator[str]:
        if DATA_PATH in self.config and STREAM_PATHS["train"] in self.config:
            yield "--data-path wins: the trainer ignores --train-data-path and its fellows."

    def training(self, resume: Resume) -> BatchSchedule:
        schedule = super().training(resume)
        if not (tokens := self.config[TRAIN_TOKENS]):
            return schedule
        samples = -(-tokens // self.config.require(SEQ_LENGTH, "with --train-tokens"))
        return schedule.until(schedule.iteration_consuming(samples - 1))

    def epoch_rule(self, stream: str) -> EpochRule:
        exactly = self.config[EXACT_EPOCHS] if stream == "train" else None
        return EpochRule(0.80, self.release.overhang, exactly)

    def blend_length(self, parts: list[PackedDataset]) -> int:
        if not self.release.blends_as_requested:
            return super().blend_length(parts)
        return sum(part.num_samples or 0 for part in parts)

    def check_data(self, stream: str) -> None:
        super().check_data(stream)
        blended = self.has_stream(stream) and self.portions(stream)[0].weight is not None
        if blended and self.release.blends_as_requested and not self.num_samples(stream):
            raise TrainerStops(f"the {stream} blend would have no samples, as with --eval-iters 0")

    def find_maps(self, part: ShuffledDataset) -> MapFiles | None:
        if not self.release.hashed_names:
            return self.plainly_named_maps(part)

        def fits(label: PartLabel) -> bool:
            if label.naming != "dsc" or EXACT_EPOCHS not in self.release.settings:
                return label.naming == "dsc" and label.epochs is None
            return isinstance(part, PackedDataset) and label.epochs == part.epochs.count

        own = part.corpus.prefix.parent / "index-cache"
        return self.described_maps.of_part(part, [own, *self.cache_folders], own, fits)
