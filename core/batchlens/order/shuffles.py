"""The two random permutations that the trainers use: numpy's and PyTorch's."""

from typing import Any

import numpy as np

from batchlens.common import memory
from batchlens.common.arrays import Array, numbers, pieces
from batchlens.common.progress import report
from batchlens.errors import SettingError
from batchlens.order import compiled

SECONDS_AN_ITEM = 25e-9
_STEPS_BETWEEN_REPORTS = 2**22
_TORCH_LIMIT = 214_748_364


class Shuffler:
    """`numpy.random.RandomState(seed).shuffle`, bit for bit, through the kernels if given."""

    def __init__(self, seed: int, kernels: Any | None) -> None:
        self._random = np.random.RandomState(seed)
        self._kernels = kernels

    def shuffle(self, items: Array, task: str) -> None:
        # Past 2³² items numpy draws 64 bits at a time, which the kernel does not.
        if self._kernels and len(items) <= 2**32:
            self._run(self._kernels, items, len(items), task)
        else:
            report(task, 0, len(items))
            self._random.shuffle(items)

    def pass_over(self, count: int, task: str) -> None:
        """Draw what a shuffle of `count` items would, so that the next can run beside it."""
        if self._kernels and count <= 2**32:
            self._run(self._kernels, np.empty(0, np.uint32), count, task)
        else:
            self._random.shuffle(np.empty(count, np.uint8))

    def _run(self, kernels: Any, items: Array, count: int, task: str) -> None:
        state: Any = self._random.get_state()
        key, used = state[1], state[2]
        for top in range(count - 1, 0, -_STEPS_BETWEEN_REPORTS):
            report(task, count - top, count)
            used = kernels.shuffle(items, key, used, top, max(0, top - _STEPS_BETWEEN_REPORTS))
        self._random.set_state(("MT19937", key, used, 0, 0.0))


def check_torch_size(size: int) -> None:
    if size >= _TORCH_LIMIT:
        raise SettingError(
            f"--dataloader-type cyclic is not modelled for {_TORCH_LIMIT:,} samples or more: "
            "PyTorch releases permute that many in different ways"
        )


class TorchPermutation:
    """`torch.randperm(size)` on a CPU generator, computed only as far as it is read."""

    def __init__(self, size: int, seed: int) -> None:
        if size > _STEPS_BETWEEN_REPORTS:
            memory.require(4 * size, "Permuting the samples", cacheable=False)
        self._items = np.arange(size, dtype=np.int32)
        self._random = np.random.RandomState(seed)
        self._final = 0

    def __getitem__(self, places: Array) -> Array:
        size = len(self._items)
        needed = range(self._final, min(int(places.max()) + 1, size - 1))
        kernels = compiled.kernels(len(needed) * 3e-7)
        for piece in pieces(needed, 2**18):
            report("Permuting the samples", piece.start, needed.stop)
            steps = numbers(piece)
            draws = self._random.randint(0, 2**32, len(piece), dtype=np.uint32)
            targets = steps + draws % (size - steps)
            (kernels.swap_forward if kernels else _swap_forward)(self._items, targets, piece.start)
            self._final = piece.stop
        return self._items[places]


def _swap_forward(items: Array, targets: Array, first: int) -> None:
    view = items.data
    for here, there in enumerate(targets.tolist(), first):
        view[here], view[there] = view[there], view[here]
