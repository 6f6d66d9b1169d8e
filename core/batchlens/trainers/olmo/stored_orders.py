"""Holding the order to what the trainer stored: its order files, and each rank's instances."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from batchlens.common.arrays import Ints, expand, ints, numbers, pieces
from batchlens.errors import Damage
from batchlens.storage.dispatch import listing, open_location
from batchlens.storage.location import Location
from batchlens.trainers.olmo.dataset import Order
from batchlens.trainers.olmo.optional_files import is_there
from batchlens.trainers.olmo.shuffle import last_entries

ONLY_ORDER = "global_indices.npy"
_NAMED = re.compile(
    r"global_indices_(?:chunk(?P<group>\d+)_)?dataset_size(?P<size>\d+)_epoch(?P<epoch>\d+)"
    r"_seed(?P<seed>\d+)_v1\.npy"
)
_ENTRY = np.dtype("<u4")
_COMPARED = 64
_MOST_COMPARED = 2**24
_LINE_BYTES = 2**24
_ADVICE = (
    "One missing or cut file changes every batch: check the files and the seed. If it is another "
    "run's, give --recompute"
)


def overwritten_order(
    folders: Iterable[Path], order: Order, epochs: int, batch_size: int
) -> list[tuple[Location, int]]:
    """Return OLMo's order file with its epoch, which only its content tells, or raise."""
    for path in (folder / ONLY_ORDER for folder in folders):
        if not is_there(path):
            continue
        file = open_location(path)
        stored = file.size // _ENTRY.itemsize
        # It is cut or padded to a multiple of the ranks.
        if stored and abs(stored - order.instances) < batch_size:
            for epoch in range(epochs):
                if _ends_alike(file, order, epoch):
                    return [(file, epoch)]
        raise _other_order(path, stored, order)
    return []


def named_orders(
    folders: Iterable[Path], order: Order, seed: int, must_fit: bool
) -> list[tuple[Location, int]]:
    """Return OLMo-core's order files for this run with their epochs, or raise."""
    for folder in folders:
        names = filter(None, map(_NAMED.fullmatch, listing(folder) or ()))
        of_seed = [name for name in names if int(name["seed"]) == seed and int(name["epoch"])]
        found = []
        for name in of_seed:
            if (int(name["size"]), int(name["group"] or 1)) == (order.instances, order.group):
                file, epoch = open_location(folder / name[0]), int(name["epoch"]) - 1
                stored = file.size // _ENTRY.itemsize
                if stored != order.instances or not _ends_alike(file, order, epoch):
                    raise _other_order(file.path, stored, order)
                found.append((file, epoch))
        if found:
            return found
        if of_seed and must_fit:
            raise _other_order(folder / of_seed[0][0], int(of_seed[0]["size"]), order)
    return []


def _other_order(path: Path, stored: int, order: Order) -> Damage:
    what = f"orders {stored:,} windows, but the files now hold {order.instances:,}"
    if stored == order.instances:
        what = "holds another order than these settings give"
    return Damage("other-files", f"{path} {what}. {_ADVICE}")


def _ends_alike(file: Location, order: Order, epoch: int) -> bool:
    stop = min(file.size // _ENTRY.itemsize, order.instances)
    start = max(0, stop - _COMPARED)
    count = -(-(order.instances - start) // order.group)
    ending = last_entries(order.instances // order.group, order.first_seed + epoch, count)
    ours = expand(ending * order.group, np.full_like(ending, order.group))
    ours = ours[len(ours) - (order.instances - start) :][: stop - start]
    return np.array_equal(ours, file.read(start * _ENTRY.itemsize, stop - start, _ENTRY))


def first_difference(file: Location, order: Order, epoch: int) -> int | None:
    """Compare all of an order, or the beginning of a very long one."""
    count = min(file.size // _ENTRY.itemsize, order.instances)
    if count > _MOST_COMPARED:
        count = 2**16
    for piece in pieces(range(count), 2**20):
        stored = file.read(piece.start * _ENTRY.itemsize, len(piece), _ENTRY)
        different = np.flatnonzero(stored != order.at(epoch, numbers(piece)))
        if len(different):
            return piece[int(different[0])]
    return None


def logged_instances(path: Path, most: int) -> Iterator[tuple[int, Ints]]:
    """Yield the first iterations in a rank's `data-indices` file, each with its instances."""
    try:
        with gzip.open(path, "rb") as file:
            while most > 0:
                line = file.readline(_LINE_BYTES)
                if not line.endswith(b"\n"):
                    return
                iteration, *instances = map(int, line.split())
                most -= max(1, len(instances))
                yield iteration, ints(instances)
    except (OSError, EOFError, ValueError, OverflowError, zlib.error):
        return  # A job that is running, or was killed, has not finished the file.
