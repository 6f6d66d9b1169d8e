"""A trainer's index maps as a source: one file of a set, or a folder of them."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from batchlens.corpus.paths import is_corpus
from batchlens.errors import DataError
from batchlens.order.trainer_maps import BlendLabel, MappedRun, PartLabel, read_folder, stem_of
from batchlens.settings import STREAMS
from batchlens.sources.reading import Reading


def recognises(path: Path, head: str) -> bool:
    return stem_of(path) is not None


def read(paths: list[Path], quickly: bool) -> Reading:
    reading = Reading(map_folders=[path.parent for path in paths])
    path, found = paths[-1], read_folder(paths[-1].parent)
    named: list[PartLabel | BlendLabel] = [
        label for label, files in found.parts.items() if stem_of(files.shuffle) == stem_of(path)
    ]
    named += [b for b in found.blends if b.choices and stem_of(b.choices[0]) == stem_of(path)]
    if not named:
        raise DataError(f"{path} is not one of a complete, readable set of index maps")
    # A part of a blend stands for the whole blend.
    label = next((blend for blend in found.blends if named[0] in blend.parts), named[0])
    reading.mapped_runs = runs_in(path.parent, [label])
    reading.folders = list(path.absolute().parents)[:4]
    return reading


def runs_in(folder: Path, only: Iterable[PartLabel | BlendLabel] | None = None) -> list[MappedRun]:
    """A run for each train set of maps, with the valid and test sets that can only be its own."""
    found = read_folder(folder)
    blended = {part for blend in found.blends for part in blend.parts}
    labels: list[PartLabel | BlendLabel] = [
        *found.blends,
        *(label for label in found.parts if label not in blended),
    ]
    files = {_relocated(label, folder): maps for label, maps in found.parts.items()}
    runs = []
    for label in only or (label for label in labels if _stream(label) == "train"):
        streams = {_stream(label): label}
        for stream in STREAMS[1:] if "train" in streams else ():
            fellows = [o for o in labels if _stream(o) == stream and _kin(o) == _kin(label)]
            streams |= {stream: fellows[0]} if len(fellows) == 1 else {}
        moved = {stream: _relocated_all(each, folder) for stream, each in streams.items()}
        runs.append(MappedRun(moved, files, _siblings(label, labels)))
    return runs


def _siblings(
    label: PartLabel | BlendLabel, labels: list[PartLabel | BlendLabel]
) -> tuple[str, ...]:
    """Only Megatron Core describes its blends. The others leave a set of maps for each part."""
    own = label.parts[0]
    alike = [o for o in labels if isinstance(o, PartLabel) and _stream(o) == _stream(label)]
    paths = [o.path for o in alike if (o.seed, o.seq_length) == (own.seed, own.seq_length)]
    return tuple(dict.fromkeys(p for p in paths if p != own.path)) if label is own else ()


def _stream(label: PartLabel | BlendLabel) -> str:
    """BigScience's groups may be named anything; what is not named otherwise is taken for train."""
    name = label.parts[0].name
    return next((stream for stream in STREAMS if name.startswith(stream)), "train")


def _kin(label: PartLabel | BlendLabel) -> list[object]:
    return [(part.path, part.seed, part.seq_length, part.split) for part in label.parts]


def _relocated_all(label: PartLabel | BlendLabel, folder: Path) -> PartLabel | BlendLabel:
    if isinstance(label, PartLabel):
        return _relocated(label, folder)
    return replace(label, parts=tuple(_relocated(part, folder) for part in label.parts))


def _relocated(label: PartLabel, folder: Path) -> PartLabel:
    """A cache in its default place lies with its corpus, wherever both have moved."""
    for corpus in (folder.parent / Path(label.path).name, folder.parent.parent):
        if corpus.name == Path(label.path).name and label.naming != "plain" and is_corpus(corpus):
            return replace(label, path=str(corpus))
    return label
