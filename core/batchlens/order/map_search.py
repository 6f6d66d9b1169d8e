"""Looking for index maps where a trainer would look for them."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from batchlens.config.config import Config
from batchlens.config.settings import SPLIT
from batchlens.corpus.paths import index_path, is_same_file
from batchlens.order.blend_index import BlendIndex, StoredBlendIndex
from batchlens.order.dataset import Mixture
from batchlens.order.shuffled import ShuffledDataset
from batchlens.order.trainer_maps import MapFiles, MapFolder, PartLabel, plain_stem, read_folder
from batchlens.storage.urls import is_url


class MapSearch:
    """Where to look. This base class finds nothing, so that every order is recomputed."""

    folders: Sequence[Path] = ()
    """Those that the settings or the sources name."""

    def unreadable(self) -> list[str]:
        """Return why some of the places looked in so far, or named, could not be read."""
        return []

    def of_part(self, part: ShuffledDataset) -> MapFiles | None:
        return None

    def of_blend(self, mixture: Mixture) -> BlendIndex | None:
        return None


def has_maps_beside(prefix: Path) -> bool:
    """Return whether any trainer may have left maps in its default place for this corpus."""
    if os.path.isdir(prefix / "cache") or os.path.isdir(prefix.parent / "index-cache"):
        return True
    return any(glob.iglob(f"{glob.escape(str(prefix))}_*_indexmap_*"))


@dataclass
class PlainlyNamedMaps(MapSearch):
    """Maps whose names spell out their settings."""

    folders: Sequence[Path] = ()
    suffix: str = ""

    def of_part(self, part: ShuffledDataset) -> MapFiles | None:
        prefix, built_for = part.corpus.prefix, (part.num_samples, part.seq_length, part.seed)
        for folder in (*self.folders, prefix.parent):
            stem = plain_stem(folder / prefix.name, part.listed.name, *built_for)
            files = MapFiles.at(stem + self.suffix)
            if files:
                return files
        return None


@dataclass(kw_only=True)
class DescribedMaps(MapSearch):
    """Maps with hashed names. We cannot predict the hash, so we read their descriptions."""

    config: Config
    naming: str
    folders: Sequence[Path] = ()
    beside_corpus: bool = True
    """Whether the trainer also looks in the corpus's own cache folder."""
    states_epochs: bool = False
    _found: dict[Path, MapFolder] = field(default_factory=dict)
    _labels: dict[tuple[Path, str, int | None], list[PartLabel]] = field(default_factory=dict)

    def of_part(self, part: ShuffledDataset) -> MapFiles | None:
        if self.naming == "dsc":
            own = part.corpus.prefix.parent / "index-cache"
            folders = [own, *self.folders]
        else:
            own = part.corpus.prefix / "cache" / "GPTDataset_indices"
            folders = [*self.folders, *([own] if self.beside_corpus else [])]
        for folder in folders:
            found = self._read(folder)
            labels = self._labels.get((folder, part.listed.name, part.num_samples), [])
            for label in reversed(labels):
                if self._built_alike(label, part) and self._same_corpus(label, part, folder == own):
                    return found.parts[label]
        return None

    def of_blend(self, mixture: Mixture) -> BlendIndex | None:
        wanted = tuple(mixture.shares), mixture.length
        for folder in self.folders:
            for blend in reversed(self._read(folder).blends):
                # The shares alone decide the blend, so another run's maps serve as well.
                if blend.choices and (blend.shares, blend.length) == wanted:
                    return StoredBlendIndex(*blend.choices, len(mixture.parts), mixture.length)
        return None

    def unreadable(self) -> list[str]:
        looked_in = [*map(self._read, self.folders), *self._found.values()]
        reasons = [why for found in looked_in for why in found.unreadable]
        reasons += (f"{folder} is on a server" for folder in self.folders if is_url(folder))
        return list(dict.fromkeys(reasons))

    def _read(self, folder: Path) -> MapFolder:
        if folder not in self._found:
            found = read_folder(folder)
            for label in found.parts:
                self._labels.setdefault((folder, label.name, label.num_samples), []).append(label)
            self._found[folder] = found
        return self._found[folder]

    def _built_alike(self, label: PartLabel, part: ShuffledDataset) -> bool:
        epochs = part.epochs.count if self.states_epochs and part.epochs else None
        theirs = label.naming, label.seq_length, label.seed, _numbers(label.split), label.epochs
        split = _numbers(self.config.known(SPLIT))
        return theirs == (self.naming, part.seq_length, part.seed, split, epochs)

    def _same_corpus(self, label: PartLabel, part: ShuffledDataset, beside: bool) -> bool:
        prefix = part.corpus.prefix
        if not label.path.endswith((prefix.name, os.path.basename(part.listed.path))):
            return False
        if label.path == part.listed.path or (beside and Path(label.path).name == prefix.name):
            return True
        described = self.config.corpus_prefix(label.path)
        if is_url(described) or is_url(prefix):
            return described == prefix
        if os.path.exists(f"{described}.idx"):
            return is_same_file(index_path(described), index_path(prefix))
        # A path relative to a working directory that we do not know.
        return os.path.abspath(prefix).endswith(f"/{described}")


def _numbers(split: str | None) -> list[str]:
    return re.findall(r"[\d.]+", split or "")
