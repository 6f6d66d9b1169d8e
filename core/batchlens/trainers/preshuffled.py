"""Finished windows, stored in the order that they were read, as Pythia's are published."""

from collections.abc import Mapping, Sequence
from typing import Any

from batchlens.config.config import Setting
from batchlens.config.settings import GLOBAL_BATCH_SIZE, TRAIN_ITERS
from batchlens.plan.run_plan import Passes
from batchlens.trainers.base import TrainerSigns
from batchlens.trainers.plain import Plain


class _Evidence(TrainerSigns):
    identifying_flags = frozenset({"start_iteration", "end_iteration", "save_path"})
    must_be_named = True


class Preshuffled(Plain):
    name = "preshuffled"
    evidence = _Evidence()
    first_step = 0

    @classmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        return ()

    def _defaults(self) -> Mapping[Setting[Any], str]:
        return {GLOBAL_BATCH_SIZE: "1024"}

    def _train_iters(self) -> Passes:
        return Passes(1, self._global_batch_size(), at_most=self.config[TRAIN_ITERS], optional=True)
