"""Finding a part's maps among those with hashed names.

The hash covers details that we cannot predict, such as the tokenizer's class. So the
descriptions are read, and compared with the part.
"""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from batchlens.order.blend_index import BlendIndex, StoredBlendIndex
from batchlens.order.shuffled import ShuffledDataset
from batchlens.order.trainer_maps import MapFiles, MapFolder, PartLabel, read_folder


class DescribedMaps:
    def __init__(self, split: str | None, locate: Callable[[str], Path]) -> None:
        self._split, self._locate = _numbers(split), locate
        self._folders: dict[Path, MapFolder] = {}
        self._by_request: dict[tuple[Path, str, int | None], list[PartLabel]] = {}

    def of_part(
        self,
        part: ShuffledDataset,
        folders: Sequence[Path],
        own: Path,
        fits: Callable[[PartLabel], bool],
    ) -> MapFiles | None:
        """`own` is the corpus's own cache folder, where its name alone identifies it."""
        for folder in folders:
            found = self._read(folder)
            labels = self._by_request.get((folder, part.listed.name, part.num_samples), [])
            for label in reversed(labels):
                if self._describes(label, part, folder == own) and fits(label):
                    return found.parts[label]
        return None

    def of_blend(
        self, parts: int, shares: Sequence[float], length: int, folders: Sequence[Path]
    ) -> BlendIndex | None:
        for folder in folders:
            for blend in reversed(self._read(folder).blends):
                # The shares alone decide the choices, so it matters not whose blend this was.
                if blend.choices and (blend.shares, blend.length) == (tuple(shares), length):
                    return StoredBlendIndex(*blend.choices, parts, length)
        return None

    def _read(self, folder: Path) -> MapFolder:
        if folder not in self._folders:
            self._folders[folder] = read_folder(folder)
            for label in self._folders[folder].parts:
                self._by_request.setdefault((folder, label.name, label.num_samples), []).append(
                    label
                )
        return self._folders[folder]

    def _describes(self, label: PartLabel, part: ShuffledDataset, beside: bool) -> bool:
        prefix = part.corpus.prefix
        if not label.path.endswith((prefix.name, os.path.basename(part.listed.path))):
            return False
        wanted = part.seq_length, part.seed, self._split
        if (label.seq_length, label.seed, _numbers(label.split)) != wanted:
            return False
        if label.path == part.listed.path or (beside and Path(label.path).name == prefix.name):
            return True
        described = self._locate(label.path)
        if os.path.exists(f"{described}.idx"):
            return os.path.samefile(f"{described}.idx", part.corpus.index.file.path)
        # A path relative to a working directory that we do not know.
        return os.path.abspath(prefix).endswith(f"/{described}")


def _numbers(split: str | None) -> list[str]:
    return re.findall(r"[\d.]+", split or "")
