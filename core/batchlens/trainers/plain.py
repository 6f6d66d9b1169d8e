"""No trainer: a corpus's own documents in stored order, or index maps of unknown origin."""

from collections.abc import Iterator, Sequence
from typing import Any

from batchlens.config.config import Setting
from batchlens.config.settings import DATA_PATH, GLOBAL_BATCH_SIZE, TRAIN_SAMPLES
from batchlens.errors import MissingSetting, SettingError
from batchlens.order.dataset import Dataset, WeightedCorpus
from batchlens.order.stored import StoredDataset
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.schedule.batch_sizes import Resume, Step, lay_out
from batchlens.trainers.base import Trainer


class Plain(Trainer):
    name = ""

    @classmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        return (TRAIN_SAMPLES,)

    def remarks(self) -> Iterator[str]:
        if self.mapped and len(next(iter(self.mapped.streams.values())).parts) == 1:
            yield (
                "Maps alone do not tell whether this corpus was one of a blend. If it was, these "
                "sample ids are the corpus's own: open the log or the script for the run's."
            )

    def portions(self, stream: str) -> list[WeightedCorpus]:
        paths = self.config.require(DATA_PATH, "(or a corpus as a source)")
        if len(paths) != 1:
            raise SettingError(f"--data-path takes one corpus here, and got {len(paths)} words")
        return [WeightedCorpus(paths[0], stream)] if stream == "train" else []

    def has_stream(self, stream: str) -> bool:
        return bool(self.listed_portions(stream))

    def check_data(self, stream: str) -> None:
        """Even a corpus with no tokens can be looked at."""

    def num_samples(self, stream: str) -> int | None:
        return self.config[TRAIN_SAMPLES]

    def build(self, stream: str, num_samples: int | None) -> Dataset | None:
        (listed,) = self.portions(stream)
        return StoredDataset(listed, self.corpus(listed.path), None)

    @property
    def train_iters(self) -> int | None:
        samples = self.num_samples("train")
        return super().train_iters or (samples and samples // self.global_batch_size)

    def training(self, resume: Resume) -> BatchSchedule:
        if not self.mapped and not self.name and GLOBAL_BATCH_SIZE not in self.config:
            raise MissingSetting(
                "Iterations need a run's settings, such as --global-batch-size: give flags, a "
                "script, or a log that holds the arguments"
            )
        endless = lay_out([Step(0, self.global_batch_size)], resume)
        return endless if self.train_iters is None else endless.until(self.train_iters)
