"""The readers that trainers keep in their own folders. `Trainer.reader` names each module."""

import importlib
from functools import cache
from pathlib import Path
from typing import Protocol, cast

from batchlens.sources.source_config import Reader
from batchlens.trainers import TRAINERS


class TrainerReader(Protocol):
    read: Reader

    def recognises(self, path: Path, head: str) -> bool: ...

    def recognises_folder(self, folder: Path, names: list[str] | None) -> bool:
        """Return whether it is one run's folder, or one checkpoint."""

    def recognises_url(self, word: str) -> bool: ...

    def is_log(self, head: str) -> bool: ...

    def is_part(self, name: str) -> bool:
        """Return whether a subfolder of a run's folder is no run of its own."""


@cache
def trainer_readers() -> list[TrainerReader]:
    names = dict.fromkeys(kind.reader for kind in TRAINERS if kind.reader)
    return [cast(TrainerReader, importlib.import_module(name)) for name in names]
