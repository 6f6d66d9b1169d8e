"""A `.bin` published in pieces, read in place.

`PREFIX-00000-of-00020.bin` to `PREFIX-00020-of-00020.bin`: the second number is the last index,
not the count. All shards but the last have one size, and a cut may fall inside a token.
"""

import glob
import re
from pathlib import Path

from batchlens.common.textfiles import LFS_POINTER
from batchlens.errors import Damage, DataError
from batchlens.storage.local import File
from batchlens.storage.location import Bytes, Location

SHARD_SUFFIX = re.compile(r"-(\d{5})-of-(\d{5})\.bin$")


def shard_paths(prefix: Path) -> list[Path]:
    """Return every shard that the corpus should have, present or not; none if it is not sharded."""
    digits = "[0-9]" * 5
    present = glob.glob(f"{glob.escape(str(prefix))}-{digits}-of-{digits}.bin")
    lasts = {int(name[-9:-4]) for name in present}
    if len(lasts) > 1:
        raise DataError(f"{prefix} has {len(lasts)} different sets of shards: keep only one")
    return [
        Path(f"{prefix}-{number:05}-of-{last:05}.bin")
        for last in lasts
        for number in range(last + 1)
    ]


def is_lfs_pointer(file: Location) -> bool:
    return len(LFS_POINTER) < file.size < 1024 and (
        file.read_bytes(0, len(LFS_POINTER)) == LFS_POINTER
    )


class Shards(Bytes):
    def __init__(self, paths: list[Path], size: int) -> None:
        """`size` is the total of all the shards in bytes, according to the index."""
        self.paths = paths
        self.path = paths[0]
        self.size = size
        found = {number: File(path) for number, path in enumerate(paths) if path.exists()}
        self.files = {number: file for number, file in found.items() if not is_lfs_pointer(file)}
        self.last = len(paths) - 1
        self.shard_size = self._shard_size()

    @property
    def missing(self) -> list[Path]:
        return [path for number, path in enumerate(self.paths) if number not in self.files]

    def expected_size(self, number: int) -> int:
        if number < self.last:
            return self.shard_size
        return self.size - self.last * self.shard_size

    def _shard_size(self) -> int:
        full = [file.size for number, file in self.files.items() if number < self.last]
        if full:
            size = max(full)
            whole = len(self.files) == len(self.paths) and full.count(size) == len(full)
            fits = whole or size * self.last <= self.size <= size * len(self.paths)
        elif self.last and self.files:
            size, remainder = divmod(self.size - self.files[self.last].size, self.last)
            fits = size > 0 and not remainder
        else:
            size, fits = self.size, True
        if not fits:
            raise Damage(
                "size-mismatch",
                f"the sizes of the shards beside {self.path} do not fit the {self.size:,} bytes "
                "that the index describes: is a download unfinished?",
            )
        return max(size, 1)

    def locate(self, offset: int, size: int) -> list[tuple[Location, int, int]]:
        pieces = []
        while size > 0:
            number = max(0, min(offset // self.shard_size, self.last))
            start = offset - number * self.shard_size
            taken = size if number == self.last else min(size, self.shard_size - start)
            if number not in self.files:
                raise Damage("missing-shard", f"{self.paths[number]} is needed: download it")
            pieces += self.files[number].locate(start, taken)
            offset, size = offset + taken, size - taken
        return pieces
