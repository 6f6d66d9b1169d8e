"""No trainer: a corpus's own documents in stored order, or index maps of unknown origin."""

from collections.abc import Sequence
from typing import Any

from batchlens.config.config import Setting
from batchlens.config.settings import DATA_PATH, GLOBAL_BATCH_SIZE, TRAIN_SAMPLES
from batchlens.errors import MissingSetting, SettingError
from batchlens.order.dataset import WeightedCorpus
from batchlens.plan.run_plan import Passes
from batchlens.schedule.batch_sizes import Training
from batchlens.trainers.base import Trainer


class Plain(Trainer):
    @classmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        return (TRAIN_SAMPLES,)

    def _corpora(self, stream: str) -> list[WeightedCorpus]:
        paths = self.config.require(DATA_PATH, "(or a corpus as a source)")
        if len(paths) != 1:
            raise SettingError(
                f"--data-path takes one corpus here, but got {len(paths)} words. For a blend, give "
                "the --trainer that built it"
            )
        if stream == "train":
            return [WeightedCorpus(paths[0], stream)]
        return []

    def _num_samples(self, stream: str) -> int | None:
        return self.config[TRAIN_SAMPLES]

    def _train_iters(self) -> int | Passes | None:
        samples = self.config[TRAIN_SAMPLES]
        return super()._train_iters() or (samples and samples // self._global_batch_size())

    def _training(self) -> Training:
        if GLOBAL_BATCH_SIZE not in self.config:
            raise MissingSetting(
                "A corpus alone has no iterations. Name the run's log or script, or give its "
                "flags. For data like Pythia's, give --trainer preshuffled"
            )
        return super()._training()
