"""The files of a run: which they are, how many windows each gives, and their fingerprint."""

import hashlib
import random
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import PurePath

import numpy as np

from batchlens.common import limits
from batchlens.common.phrases import counted
from batchlens.common.progress import report
from batchlens.config.config import Config
from batchlens.config.settings import DATA_PATH, SEQ_LENGTH
from batchlens.corpus.token_file import TokenFile
from batchlens.errors import Damage, SettingError, TrainerStops
from batchlens.order.dataset import WeightedCorpus
from batchlens.storage.location import side_by_side
from batchlens.trainers.olmo import patterns, settings
from batchlens.trainers.olmo.dataset import FileWindows
from batchlens.trainers.olmo.record import Fingerprint, Record
from batchlens.trainers.olmo.source_mixture import entries_of

_FINGERPRINTED = ("vocab_size", "pad_token_id", "eos_token_id")


class Files:
    def __init__(self, config: Config, record: Record, stars_only: bool) -> None:
        self._config, self._record, self._stars_only = config, record, stars_only
        given = config.values.get(DATA_PATH)
        self._as_recorded = bool(given and given.implied)
        self._mixture = record.mixture if self._as_recorded else None

    @cached_property
    def paths(self) -> list[str]:
        """As the config spells them, in the trainer's order. A mixture's come once each."""
        if self._mixture:
            return list(dict.fromkeys(chain.from_iterable(self._source_paths)))
        paths = list(self._config.require(DATA_PATH))
        if self._as_recorded and self._record.paths_are_final:
            return paths
        if self._config[settings.EXPAND_GLOB]:
            paths = self._expanded(paths)
        if len(paths) > limits.BLEND_CORPORA:
            raise SettingError(
                f"{len(paths):,} files are over the limit of {limits.BLEND_CORPORA:,}"
            )
        seed = self._config[settings.PERMUTATION_SEED]
        if seed is not None:
            random.Random(seed).shuffle(paths)
        return paths

    @cached_property
    def _source_paths(self) -> list[list[str]]:
        assert self._mixture
        return [self._expanded(source.paths) for source in self._mixture.sources]

    def _expanded(self, wanted: Sequence[str]) -> list[str]:
        listed = self._record.listed_paths if self._as_recorded else ()
        paths = []
        for pattern in wanted:
            paths += patterns.expand(pattern, self._config, self._stars_only, listed)
        return paths

    @cached_property
    def group(self) -> int:
        """How many neighbouring windows are shuffled as one."""
        length = self._config.require(SEQ_LENGTH)
        target = self._config.get(settings.TARGET_LENGTH, length)
        if target % length:
            raise TrainerStops(
                f"max_target_sequence_length {target:,} is not a multiple of the sequence length "
                f"{length:,}"
            )
        return target // length

    @cached_property
    def parts(self) -> list[FileWindows]:
        length = self._config.require(SEQ_LENGTH)
        files = self._opened()
        entries = [(path, files[path].stored_tokens // length) for path in self.paths]
        if self._mixture:
            sizes = [[files[path].stored_tokens for path in own] for own in self._source_paths]
            taken = entries_of(self._mixture, sizes, length)
            entries = [(self._source_paths[e.source][e.file], e.windows) for e in taken]
        parts = []
        for path, windows in entries:
            whole_groups = windows - windows % self.group
            parts.append(
                FileWindows(WeightedCorpus(path, "train"), files[path], whole_groups, length)
            )
        self._windows_taken = [windows for _, windows in entries]
        return parts

    def _opened(self) -> dict[str, TokenFile]:
        config = self._config
        config.require(settings.DTYPE)
        assert config.token_format
        files = {}
        for path in self.paths:
            key = config.corpus_prefix(path), config.token_format
            files[path] = self._record.opened.setdefault(key, TokenFile(*key))
        closed = list({file.prefix: file for file in files.values() if not file.is_open}.values())
        remote = sum(file.is_remote for file in closed)
        for done, _ in enumerate(side_by_side(lambda file: file.data, closed, remote)):
            report("Finding the sizes of the files", done, len(closed))
        return files

    def check(self, fingerprint: Fingerprint) -> None:
        """Raise unless the files have the names and the sizes that the trainer saw."""
        parts = self.parts
        names = [PurePath(part.listed.path).name for part in parts]
        sizes = [part.corpus.data.size for part in parts]
        if self._mixture:
            window_bytes = parts[0].window_length * parts[0].corpus.dtype.itemsize
            sizes = [windows * window_bytes for windows in self._windows_taken]
        entries = list(zip(names, sizes, strict=True))
        if fingerprint.digest == self._digest(entries):
            return
        # Whether a mixture lists the entries that it takes nothing of changes no window.
        if self._mixture and fingerprint.digest == self._digest([e for e in entries if e[1]]):
            return
        raise Damage(
            "other-files",
            f"The dataset fingerprint in {fingerprint.origin} does not fit these "
            f"{counted(len(self.paths), 'file')}: one is missing, cut, added or renamed, and that "
            "changes every batch. Compare their names and sizes with the originals",
        )

    def _digest(self, entries: list[tuple[str, int]]) -> str:
        ids = self._record.tokenizer_ids
        dtype = np.dtype(self._config.require(settings.DTYPE))
        fields = {name: ids.get(name) for name in _FINGERPRINTED}
        fields["dtype"] = f"<class 'numpy.{dtype.name}'>"
        fields["max_target_sequence_length"] = self._config[settings.TARGET_LENGTH]
        fields["bos_token_id"] = ids.get("bos_token_id")
        text = "class=NumpyFSLDataset" + ("Mixture" if self._mixture else "")
        text += "".join(f"{name}={value}," for name, value in fields.items())
        text += "".join(f"path={name},size={size}," for name, size in entries)
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()
