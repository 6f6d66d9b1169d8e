"""A `.bin` published in pieces, read in place.

`PREFIX-00000-of-00020.bin` to `PREFIX-00020-of-00020.bin`: the second number is the last index,
not the count. All shards but the last have one size, and a cut may fall inside a token.

That size is written nowhere, and a download that stopped short would shift every later token. So a
shard after the first is read only if something else confirms the size.
"""

import glob
import re
from pathlib import Path

from batchlens.common import git_lfs
from batchlens.common.arrays import Ints, ints, pieces
from batchlens.errors import Damage, DataError
from batchlens.storage.allowance import Cost, total_of
from batchlens.storage.dispatch import find_locations, listing
from batchlens.storage.location import Bytes, Location, read_across
from batchlens.storage.urls import Url, as_path, is_url

SHARD_SUFFIX = re.compile(r"-(\d{5})-of-(\d{5})\.bin$")
_GIGABYTE = 10**9  # Publishers cut at whole ones, as Pythia's did, and no download stops at one.
_MOST_GUESSED, _GUESSED_AT_ONCE = 160, 32
_lasts_named: dict[Url, int] = {}


def shard_paths(prefix: Path) -> list[Path]:
    """Return every shard that the corpus should have, present or not; none if it is not sharded."""
    digits = "[0-9]" * 5
    present = glob.glob(f"{glob.escape(str(prefix))}-{digits}-of-{digits}.bin")
    return _the_one_set(prefix, {int(name[-9:-4]) for name in present})


def numbered_shards(prefix: Path, last: int) -> list[Path]:
    return [_shard(prefix, number, last) for number in range(last + 1)]


def remember_shard(prefix: Url, last: int) -> None:
    """A shard that the user names tells how many there are, which few servers can."""
    _lasts_named[prefix] = last


def remote_shard_paths(prefix: Url) -> list[Path]:
    """Return the same as `shard_paths`, for a corpus on a server."""
    if prefix in _lasts_named:
        return numbered_shards(prefix, _lasts_named[prefix])
    names = listing(prefix.parent)
    if names is not None:
        own = re.compile(re.escape(prefix.name) + SHARD_SUFFIX.pattern)
        return _the_one_set(prefix, {int(found[2]) for found in map(own.match, names) if found})
    for lasts in pieces(range(_MOST_GUESSED), _GUESSED_AT_ONCE):
        firsts = find_locations([_shard(prefix, 0, last) for last in lasts])
        present = {last for last, first in zip(lasts, firsts, strict=True) if first}
        if present:
            return _the_one_set(prefix, present)
    return []


def _the_one_set(prefix: Path, lasts: set[int]) -> list[Path]:
    if len(lasts) > 1:
        raise DataError(f"{prefix} has {len(lasts)} different sets of shards: keep only one")
    if not lasts:
        return []
    return numbered_shards(prefix, lasts.pop())


def _shard(prefix: Path, number: int, last: int) -> Path:
    return as_path(f"{prefix}-{number:05}-of-{last:05}.bin")


def pointer_in(file: Location) -> bytes:
    """Return the file's content if it is a Git LFS pointer, and else nothing."""
    if file.size >= git_lfs.MOST_BYTES:
        return b""
    content = file.read_bytes(0, file.size)
    return content if git_lfs.is_pointer(content) else b""


class Shards(Bytes):
    def __init__(self, paths: list[Path], found: dict[int, Location], size: int) -> None:
        """`size` is the total of all the shards in bytes, according to the index."""
        self.paths = paths
        self.path = paths[0]
        self.size = size
        self.is_remote = is_url(self.path)
        pointers = {number: pointer_in(file) for number, file in found.items()}
        self.files = {number: file for number, file in found.items() if not pointers[number]}
        self.missing = [path for number, path in enumerate(paths) if number not in self.files]
        self.last = len(paths) - 1
        pointers.pop(self.last, None)
        stated = max(map(git_lfs.size_stated_in, pointers.values()), default=0)
        self.shard_size = stated or self._likely_size()
        is_confirmed = bool(stated) or self._is_confirmed()
        self._check_sizes(is_confirmed)
        self._unplaced = []
        if not is_confirmed:
            self._unplaced = [paths[number] for number in self.files if number]
            self.files = {number: file for number, file in self.files.items() if not number}

    @staticmethod
    def open(paths: list[Path], size: int) -> "Shards":
        """Open those of the shards that are there."""
        found = {number: file for number, file in enumerate(find_locations(paths)) if file}
        return Shards(paths, found, size)

    def expected_size(self, number: int) -> int:
        if number < self.last:
            return self.shard_size
        return self.size - self.last * self.shard_size

    def _full_sizes(self) -> list[int]:
        return [file.size for number, file in self.files.items() if number < self.last]

    def _size_left_by_the_last(self) -> int:
        """Return the size that the last shard leaves for each of the others, or 0 if none fits."""
        if self.last not in self.files:
            return 0
        size, remainder = divmod(self.size - self.files[self.last].size, self.last)
        return 0 if remainder else max(size, 0)

    def _likely_size(self) -> int:
        if not self.last or not self.files:
            return max(self.size, 1)
        largest = max(self._full_sizes(), default=0)
        left = self._size_left_by_the_last()
        if not largest or (self.missing and left > largest and _is_round(left)):
            return left
        return largest

    def _is_confirmed(self) -> bool:
        size = self.shard_size
        if not self.last or not self.files or size % _GIGABYTE == 0:
            return True
        alike = self._full_sizes().count(size)
        if size == self._size_left_by_the_last():
            return alike > 0 or _is_round(size)
        return alike > 1

    def _check_sizes(self, is_confirmed: bool) -> None:
        if not (self.last and self.files):
            return
        size = self.shard_size
        fits = size * self.last <= self.size <= size * len(self.paths)
        if not self.missing:
            fits = is_confirmed and (fits or self._full_sizes() == [size] * self.last)
        if not (size and fits):
            raise Damage(
                "size-mismatch",
                f"the sizes of the shards beside {self.path} do not fit the {self.size:,} bytes "
                "that the index describes: is a download unfinished?",
            )

    def _refuse_unplaced(self, stop: int) -> None:
        """Raise if the bytes before `stop` may lie in a shard whose place is in doubt."""
        if self._unplaced and stop > sum(file.size for file in self.files.values()):
            raise Damage(
                "missing-shard",
                f"Cannot tell where {self._unplaced[0]} begins, because no other shard confirms "
                f"its size. Check that its download finished, and download {self.missing[-1].name} "
                "too",
            )

    def locate(self, offset: int, size: int) -> list[tuple[Location, int, int]]:
        self._refuse_unplaced(offset + size)
        found = []
        while size > 0:
            number = max(0, min(offset // self.shard_size, self.last))
            start = offset - number * self.shard_size
            taken = size if number == self.last else min(size, self.shard_size - start)
            if number not in self.files:
                raise Damage("missing-shard", f"{self.paths[number]} is needed: download it")
            found += self.files[number].locate(start, taken)
            offset, size = offset + taken, size - taken
        return found

    def read_ranges(self, offsets: Ints, sizes: Ints) -> bytes:
        if not self.is_remote:
            return super().read_ranges(offsets, sizes)
        files: dict[Location, int] = {}
        rows = []
        for offset, size in zip(offsets.tolist(), sizes.tolist(), strict=True):
            for file, start, taken in self.locate(offset, size):
                rows.append((files.setdefault(file, len(files)), start, taken))
        return read_across(list(files).__getitem__, *ints(rows).reshape(-1, 3).T)

    def cost_of(self, size: int, requests: int) -> Cost:
        if not self.files:
            return Cost()
        return next(iter(self.files.values())).cost_of(size, requests)

    def cost_of_scan(self, step: int) -> Cost:
        return total_of(file.cost_of_scan(step) for file in self.files.values())


def _is_round(size: int) -> bool:
    return size % 1000 == 0 or size % 1024 == 0
