"""Finished windows, stored in the order that they were read, as Pythia's are published."""

from collections.abc import Mapping, Sequence
from typing import Any

from batchlens.config.config import Setting
from batchlens.config.settings import DATA_PATH, GLOBAL_BATCH_SIZE, TRAIN_ITERS
from batchlens.errors import DataError
from batchlens.trainers.plain import Plain


class Preshuffled(Plain):
    name = "preshuffled"
    signs = frozenset({"start_iteration", "end_iteration", "save_path"})
    needs_evidence = True
    first_step = 0

    @classmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        return ()

    def defaults(self) -> Mapping[Setting[Any], str]:
        return {GLOBAL_BATCH_SIZE: "1024"}

    @property
    def train_iters(self) -> int | None:
        stated = self.config[TRAIN_ITERS]
        if DATA_PATH not in self.config:
            return stated
        try:
            corpus = self.corpus(self.portions("train")[0].path)
        except DataError:  # Reading a window will say so; `convert` needs no corpus.
            return stated
        whole_batches = len(corpus) // self.global_batch_size
        return min(whole_batches, stated or whole_batches)
