"""What index maps on disk say of which trainer, and which version of it, ran."""

import glob
from contextlib import suppress

from batchlens.config.settings import STREAMS
from batchlens.errors import BatchlensError
from batchlens.order.blend import BlendedDataset
from batchlens.order.dataset import Dataset
from batchlens.order.shuffled import ShuffledDataset
from batchlens.trainers.base import Trainer
from batchlens.trainers.megatron_family import DATA_CACHE_PATH


def may_have_maps(trainer: Trainer) -> bool:
    """A quick look beside the first corpus, which spares most runs the question."""
    if _names_a_folder(trainer):
        return True
    for listed in trainer.portions("train")[:1]:
        prefix = trainer.prefix(listed.path)
        if (prefix / "cache").is_dir() or (prefix.parent / "index-cache").is_dir():
            return True
        return any(glob.iglob(f"{glob.escape(str(prefix))}_*_indexmap_*"))
    return False


def backing(trainer: Trainer) -> tuple[bool, bool]:
    """Whether maps hold the train stream's parts, and whether they hold its blend too."""
    with suppress(BatchlensError):
        if (dataset := trainer.unchecked_dataset("train")) and _is_mapped(dataset):
            return True, isinstance(dataset, BlendedDataset) and dataset.is_stored
    return False, False


def is_fully_backed(trainer: Trainer) -> bool:
    """Whether no other version could find more. A blend is stored only in a named folder."""
    parts, blend = backing(trainer)
    return parts and (blend or not _names_a_folder(trainer))


def all_mapped(trainer: Trainer) -> bool:
    datasets = filter(None, map(trainer.unchecked_dataset, STREAMS))
    return all(map(_is_mapped, datasets)) and trainer.has_stream("train")


def _names_a_folder(trainer: Trainer) -> bool:
    return bool(trainer.config.map_folders) or DATA_CACHE_PATH in trainer.config


def _is_mapped(dataset: Dataset) -> bool:
    return all(isinstance(part, ShuffledDataset) and part.map_files for part in dataset.parts)
