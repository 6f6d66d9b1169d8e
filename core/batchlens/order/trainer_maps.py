"""The index maps that trainers leave on disk, recognised by their names and descriptions.

Three namings exist:

    PREFIX_NAME_indexmap_400ns_32sl_42s[_PACKING]_doc_idx.npy    beside the corpus
    HASH_doc_idx.npy, described by HASH.dsc
    HASH-GPTDataset[-STREAM]-document_index.npy, described by …-description.txt
"""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.lib import format as npy

from batchlens.common.textfiles import read_text
from batchlens.corpus.columns import FileColumn
from batchlens.corpus.paths import short_name
from batchlens.errors import Damage, DataError, explain
from batchlens.storage.local import File

SHORT_SUFFIXES = ("_doc_idx.npy", "_sample_idx.npy", "_shuffle_idx.npy")
LONG_SUFFIXES = ("-document_index.npy", "-sample_index.npy", "-shuffle_index.npy")
DESCRIPTION = "-description.txt"
_BLEND_CLASS = "BlendedDataset"
PLAIN_NAME = re.compile(
    r"(?P<owner>.+)_indexmap_(?P<request>\d+|None)ns_(?P<seq_length>\d+)sl_(?P<seed>\d+)s"
    r"(?:_(?P<packing>\w+?)pi(?P<chopped>_ac)?)?"
)
_DSC = re.compile(
    r"Data prefix (?P<path>.*)\nDataset name (?P<name>.*)\nNumber of samples (?P<request>\d+)\n"
    r"(?:Number of epochs (?P<epochs>\d+)\n)?Sequence length (?P<seq_length>\d+)\n"
    r"Random seed (?P<seed>\d+)\nSplit (?P<split>.*)"
)


@dataclass(frozen=True)
class MapFiles:
    document_index: Path
    sample_index: Path
    shuffle_index: Path

    @staticmethod
    def at(stem: object, suffixes: tuple[str, ...] = SHORT_SUFFIXES) -> "MapFiles | None":
        """Return the set with this stem if all three files exist. A trainer checks no more."""
        paths = [Path(f"{stem}{suffix}") for suffix in suffixes]
        if all(map(os.path.isfile, paths)):
            return MapFiles(*paths)
        return None

    @property
    def paths(self) -> tuple[Path, Path, Path]:
        return self.document_index, self.sample_index, self.shuffle_index


@dataclass(frozen=True)
class PartLabel:
    """What a name or a description says that a set of maps was built for."""

    path: str
    name: str
    num_samples: int | None
    seq_length: int
    seed: int
    naming: str
    """`plain`, `dsc`, or the key that holds the path in Megatron Core's description."""
    split: str | None = None
    epochs: int | None = None
    packing: str | None = None

    @property
    def parts(self) -> tuple["PartLabel", ...]:
        return (self,)

    @property
    def length(self) -> int | None:
        return self.num_samples


@dataclass(frozen=True)
class BlendLabel:
    parts: tuple[PartLabel, ...]
    shares: tuple[float, ...]
    length: int | None
    choices: tuple[Path, Path] | None


Label = PartLabel | BlendLabel


@dataclass(frozen=True)
class MapFolder:
    parts: dict[PartLabel, MapFiles]
    blends: list[BlendLabel]
    unreadable: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class MappedRun:
    """A run of which nothing is known but its maps."""

    streams: dict[str, Label]
    files: dict[PartLabel, MapFiles]
    siblings: tuple[str, ...] = ()
    """Other corpora with maps so alike that they may have been blended with this one."""

    @property
    def first_part(self) -> PartLabel:
        return next(iter(self.streams.values())).parts[0]

    @property
    def source(self) -> Path:
        """A file that names this run when it is given as a source."""
        label = next(iter(self.streams.values()))
        if isinstance(label, BlendLabel) and label.choices:
            return label.choices[0]
        files = self.files.get(self.first_part)
        if files:
            return files.shuffle_index
        return Path(self.first_part.path)

    def __str__(self) -> str:
        name, label = next(iter(self.streams.items()))
        part, count = label.parts[0], label.length
        corpora = f"{len(label.parts)} corpora" if len(label.parts) > 1 else short_name(part.path)
        samples = "one epoch" if count is None else f"{count:,} samples"
        return f"{corpora}, {name}: seed {part.seed}, length {part.seq_length}, {samples}"


def plain_stem(
    prefix: Path | str, name: str, num_samples: int | None, seq_length: int, seed: int
) -> str:
    return f"{prefix}_{name}_indexmap_{num_samples}ns_{seq_length}sl_{seed}s"


def npy_column(path: Path) -> FileColumn:
    """Open a `.npy` file of integers, flattened. This reads its header and unpickles nothing."""
    file = File(path)
    try:
        with path.open("rb") as stream:
            if npy.read_magic(stream) == (1, 0):
                shape, fortran_order, dtype = npy.read_array_header_1_0(stream)
            else:
                shape, fortran_order, dtype = npy.read_array_header_2_0(stream)
            column = FileColumn(file, stream.tell(), dtype, math.prod(shape))
        if dtype.kind not in "iu" or fortran_order or not column.offset <= column.end <= file.size:
            raise ValueError("it is cut short, or does not hold rows of integers")
    except Exception as error:  # numpy's parser of headers raises many kinds.
        raise Damage(
            "stale-index-map", f"{path} is damaged ({error}): give --recompute to ignore it"
        ) from error
    return column


def read_folder(folder: Path) -> MapFolder:
    """Return the complete sets of maps in a folder. Of two with one label, the newer counts."""
    found = MapFolder({}, [])
    try:
        names = set(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return found
    except OSError as error:
        return MapFolder({}, [], [explain(error)])
    for path in _worth_reading(folder, names, found):
        try:
            if path.name.endswith(DESCRIPTION):
                _read_description(path, names, found)
            else:
                label = _dsc_label(path) if path.suffix == ".dsc" else _plain_label(path)
                files = label and MapFiles.at(stem_of(path))
                if label and files:
                    found.parts[label] = files
        except (DataError, OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            if isinstance(error.__cause__, PermissionError):
                found.unreadable.append(str(error))
            # Otherwise it describes something other than a GPT dataset.
    return found


def stem_of(path: Path) -> str | None:
    """Return the part of a map file's path that all files of its set share."""
    blend_suffixes = ("-dataset_index.npy", "-dataset_sample_index.npy")
    for suffix in (*SHORT_SUFFIXES, *blend_suffixes, *LONG_SUFFIXES, DESCRIPTION, ".dsc"):
        if path.name.endswith(suffix):
            return str(path).removesuffix(suffix)
    return None


def _worth_reading(folder: Path, names: set[str], found: MapFolder) -> Iterator[Path]:
    """Yield the blends' descriptions, and then those of the parts that they do not cover."""

    def oldest_first(some: Iterable[str]) -> list[Path]:
        return sorted((folder / name for name in sorted(some)), key=_modified)

    labelling = {name for name in names if name.endswith((DESCRIPTION, ".dsc", SHORT_SUFFIXES[0]))}
    blends = {name for name in labelling if _BLEND_CLASS in name}
    yield from oldest_first(blends)
    covered = (files.document_index.name for files in found.parts.values())
    described = {name.removesuffix(LONG_SUFFIXES[0]) + DESCRIPTION for name in covered}
    yield from oldest_first(labelling - blends - described)


def _modified(path: Path) -> float:
    try:
        return path.lstat().st_mtime
    except OSError:
        return 0  # Reading it will say what is wrong.


def _plain_label(path: Path) -> PartLabel | None:
    match = PLAIN_NAME.fullmatch(path.name.removesuffix(SHORT_SUFFIXES[0]))
    if not match:
        return None
    # Both the corpus's name and the dataset's may hold underscores.
    owner = match["owner"]
    cuts = [cut.start() for cut in re.finditer("_", owner)]
    beside = [cut for cut in cuts if (path.parent / f"{owner[:cut]}.idx").exists()]
    usual = re.search(r"_(train|valid|test)(_\d+)?$", owner)
    if not (beside or usual):
        return None
    cut = beside[-1] if not usual or (beside and usual.start() not in beside) else usual.start()
    return PartLabel(
        str(path.parent / owner[:cut]),
        owner[cut + 1 :],
        None if match["request"] == "None" else int(match["request"]),
        int(match["seq_length"]),
        int(match["seed"]),
        "plain",
        packing=match["packing"],
    )


def _dsc_label(path: Path) -> PartLabel | None:
    content = read_text(path)
    if not content.startswith("GPT Dataset"):
        return None
    match = _DSC.search(content)
    if not match:
        return None
    num_samples, seq_length, seed = (int(match[key]) for key in ("request", "seq_length", "seed"))
    epochs = int(match["epochs"]) if match["epochs"] else None
    path_named, name, split = match.group("path", "name", "split")
    return PartLabel(path_named, name, num_samples, seq_length, seed, "dsc", split, epochs)


def _read_description(path: Path, names: set[str], found: MapFolder) -> None:
    description = json.loads(read_text(path))
    stem = stem_of(path)
    if description["class"] == _BLEND_CLASS:
        # A part's name is the hash of its description, which spares opening a file for each.
        ending = path.name.partition(_BLEND_CLASS)[2].removesuffix(DESCRIPTION)
        for part in description["datasets"]:
            digest = hashlib.md5(json.dumps(part, indent=4).encode(), usedforsecurity=False)
            own = [
                f"{digest.hexdigest()}-{part['class']}{ending}{suffix}" for suffix in LONG_SUFFIXES
            ]
            if names.issuperset(own):
                found.parts[_described_label(part)] = MapFiles(
                    *(path.parent / name for name in own)
                )
        choices = Path(f"{stem}-dataset_index.npy"), Path(f"{stem}-dataset_sample_index.npy")
        found.blends.append(
            BlendLabel(
                tuple(map(_described_label, description["datasets"])),
                tuple(map(float, description["weights"])),
                description["size"] and int(description["size"]),
                choices if all(map(os.path.isfile, choices)) else None,
            )
        )
        return
    files = MapFiles.at(stem, LONG_SUFFIXES)
    if files:
        found.parts[_described_label(description)] = files


def _described_label(description: Any) -> PartLabel:
    path_key = "path_prefix" if "path_prefix" in description else "dataset_path"
    return PartLabel(
        str(description[path_key]),
        str(description["index_split"]),
        description["num_samples"] and int(description["num_samples"]),
        int(description["sequence_length"]),
        int(description["random_seed"]),
        path_key,
        description["split"] and str(description["split"]),
    )
