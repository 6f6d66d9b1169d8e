"""A trainer's index maps as a source: one file of a set, or a folder of them."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from batchlens.config import settings
from batchlens.config.config import Config, Setting, SettingValue
from batchlens.corpus.paths import is_corpus
from batchlens.errors import DataError, SettingError
from batchlens.order.trainer_maps import (
    Label,
    MappedRun,
    PartLabel,
    read_folder,
    stem_of,
)
from batchlens.sources.source_config import ReadOptions, SourceConfig
from batchlens.trainers import TRAINERS


def recognises(path: Path, head: str) -> bool:
    return stem_of(path) is not None


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    source = SourceConfig(map_folders=[path.parent for path in paths])
    path = paths[-1]
    found = read_folder(paths[-1].parent)
    named: list[Label] = [
        label
        for label, files in found.parts.items()
        if stem_of(files.shuffle_index) == stem_of(path)
    ]
    named += [b for b in found.blends if b.choices and stem_of(b.choices[0]) == stem_of(path)]
    if not named:
        raise DataError(
            f"{path} belongs to a set of index maps that is incomplete or unreadable. Give the "
            "run's log or flags instead"
        )
    # A part of a blend stands for the whole blend.
    label = next((blend for blend in found.blends if named[0] in blend.parts), named[0])
    source.mapped_runs = runs_in(path.parent, [label])
    source.folders = list(path.absolute().parents)[:4]
    return source


def runs_in(folder: Path, only: Iterable[Label] | None = None) -> list[MappedRun]:
    """Return a run for each train set of maps, with valid and test sets where only one fits."""
    found = read_folder(folder)
    blended = {part for blend in found.blends for part in blend.parts}
    labels: list[Label] = [*found.blends, *(part for part in found.parts if part not in blended)]
    files = {_relocated(label, folder): maps for label, maps in found.parts.items()}
    runs = []
    for label in only or (label for label in labels if _stream(label) == "train"):
        streams = {_stream(label): label}
        if "train" in streams:
            for stream in settings.STREAMS[1:]:
                matching = [
                    o for o in labels if _stream(o) == stream and _data_of(o) == _data_of(label)
                ]
                if len(matching) == 1:
                    streams |= {stream: matching[0]}
        moved = {stream: _relocated_all(each, folder) for stream, each in streams.items()}
        runs.append(MappedRun(moved, files, _siblings(label, labels)))
    return runs


def in_place_of_settings(run: MappedRun, config: Config) -> tuple[MappedRun, Config]:
    """Add the settings that the maps fix to the config. No flag may contradict them."""
    advice = "name the run by its log, its script or all its flags"
    if config[settings.RECOMPUTE]:
        raise SettingError(f"Index maps do not hold the settings that --recompute needs: {advice}")
    part = run.first_part
    train = run.streams.get("train")
    fixed: dict[Setting[Any], object] = {
        settings.SEED: part.seed,
        settings.SEQ_LENGTH: part.seq_length,
    }
    if train and train.length and settings.TRAIN_ITERS not in config:
        fixed[settings.TRAIN_SAMPLES] = train.length
    config = config.reading(fixed)
    for setting, value in fixed.items():
        if config.known(setting) not in (None, value):
            raise SettingError(
                f"These maps were built with {setting.flag} {value}. For another order, {advice}"
            )
    writer = next((kind for kind in TRAINERS if kind.evidence.owns_index_maps(part)), None)
    if writer and settings.TRAINER not in config:
        fixed[settings.TRAINER] = writer.name
    given = {
        s: SettingValue(v, (str(v),), "index maps", implied=True, droppable=True)
        for s, v in fixed.items()
    }
    paths = config[settings.DATA_PATH]
    return _with_corpus(run, paths) if paths else run, config.with_values(given)


def _with_corpus(run: MappedRun, paths: tuple[str, ...]) -> MappedRun:
    """A corpus named beside the maps of one corpus is where that corpus is now."""
    labels = {name: label for name, label in run.streams.items() if isinstance(label, PartLabel)}
    if len(paths) != 1 or len(labels) != len(run.streams):
        raise SettingError("The maps of a blend name its corpora: if they moved, give --path-map")
    moved = {label: replace(label, path=paths[0]) for label in labels.values()}
    files = {new: run.files[old] for old, new in moved.items()}
    return replace(run, streams={name: moved[label] for name, label in labels.items()}, files=files)


def _siblings(label: Label, labels: list[Label]) -> tuple[str, ...]:
    """Only Megatron Core describes its blends. The others leave a set of maps for each part."""
    own = label.parts[0]
    alike = [o for o in labels if isinstance(o, PartLabel) and _stream(o) == _stream(label)]
    paths = [o.path for o in alike if (o.seed, o.seq_length) == (own.seed, own.seq_length)]
    if label is own:
        return tuple(dict.fromkeys(p for p in paths if p != own.path))
    return ()


def _stream(label: Label) -> str:
    """BigScience's groups may be named anything; what is not named otherwise is taken for train."""
    name = label.parts[0].name
    return next((stream for stream in settings.STREAMS if name.startswith(stream)), "train")


def _data_of(label: Label) -> list[object]:
    return [(part.path, part.seed, part.seq_length, part.split) for part in label.parts]


def _relocated_all(label: Label, folder: Path) -> Label:
    if isinstance(label, PartLabel):
        return _relocated(label, folder)
    return replace(label, parts=tuple(_relocated(part, folder) for part in label.parts))


def _relocated(label: PartLabel, folder: Path) -> PartLabel:
    """A cache in its default place lies with its corpus, wherever both have moved."""
    for corpus in (folder.parent / Path(label.path).name, folder.parent.parent):
        if corpus.name == Path(label.path).name and label.naming != "plain" and is_corpus(corpus):
            return replace(label, path=str(corpus))
    return label
