"""Building a run's orders into the cache ahead of their use."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from batchlens.common.phrases import counted
from batchlens.common.progress import report
from batchlens.common.ranks import Ranks
from batchlens.errors import DataError, SettingError, explain
from batchlens.order.dataset import CorpusDataset
from batchlens.plan.cache_watch import shortfall
from batchlens.run.selection import Selection
from batchlens.storage import cache_folder


def parts_read(selection: Selection) -> list[CorpusDataset]:
    dataset, done = selection.stream.dataset, 0
    read = np.zeros(len(dataset.parts), bool)
    weighted = np.array(dataset.shares) > 0
    for samples, *_ in selection.reads(with_iterations=False):
        read[dataset.choose(samples)[0]] = True
        if read[weighted].all():
            break
        done += len(samples)
        report("Finding the corpora that are read", done, selection.count)
    return [dataset.parts[number] for number in np.flatnonzero(read).tolist()]


def prebuild(parts: Sequence[CorpusDataset], ranks: Ranks) -> None:
    """Leave the order of every part in the cache, or raise. Each is kept as soon as it is built."""
    sizes: dict[Path, int] = {}
    owners: dict[Path, CorpusDataset] = {}
    for claims in ranks.together(lambda: _claims(parts, ranks.share(len(parts)))):
        for number, path, size in claims:
            sizes[path], owners[path] = size, parts[number]
    ranks.by_leader(lambda: _check_room(sum(sizes.values())))
    # Dealt out by size, so that the ranks finish together.
    orders = [owners[path] for path in sorted(sizes, key=lambda path: -sizes[path])]
    own = orders[ranks.rank :: ranks.size]
    # Looking marks an entry as used, so that making room for the rest will spare it.
    ranks.together(lambda: [part.is_kept() for part in own])
    ranks.together(lambda: _keep(own))
    ranks.by_leader(lambda: _check_kept(orders))


def _claims(parts: Sequence[CorpusDataset], share: range) -> list[tuple[int, Path, int]]:
    claims = []
    for done, number in enumerate(share):
        report("Sizing the run's orders", done, len(share))
        claims += [(number, path, size) for path, size in parts[number].cache_claims().items()]
    return claims


def _check_room(needed: int) -> None:
    advice = shortfall(needed)
    if advice:
        raise SettingError(advice)


def _keep(parts: Sequence[CorpusDataset]) -> None:
    for done, part in enumerate(parts):
        report("Building the orders", done, len(parts))
        try:
            part.keep()
        except OSError as error:
            raise DataError(
                f"The order of {part} could not be kept in {cache_folder.cache_folder()} "
                f"({explain(error)}): free some space, or set BATCHLENS_CACHE_DIR"
            ) from error


def _check_kept(parts: Sequence[CorpusDataset]) -> None:
    lost = [part for part in parts if not part.is_kept()]
    if lost:
        raise DataError(
            f"{cache_folder.cache_folder()} lacks {counted(len(lost), 'order')} just built, "
            f"such as that of {lost[0]}: raise --max-size, and check that all ranks share this "
            "folder"
        )
