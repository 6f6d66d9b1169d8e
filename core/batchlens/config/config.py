"""The settings that decide the data, each with where it came from."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Any, Generic, TypeVar

from batchlens.common.progress import in_threads
from batchlens.config.kinds import Kind
from batchlens.config.path_maps import PathMap, moved
from batchlens.corpus.paths import index_path, is_corpus, is_same_file, prefix_of
from batchlens.corpus.token_file import TokenFormat
from batchlens.errors import MissingSetting, SettingError
from batchlens.storage.urls import Url, as_path, is_url

Value = TypeVar("Value")


class Affects(Enum):
    ORDER = "which window a sample id names"
    CORPORA = "which corpora are read, and in what shares"
    SCHEDULE = "which sample ids an iteration reads"
    EVALUATION = "the valid and test streams only"
    DISPLAY = "no window"


@dataclass(frozen=True, eq=False)
class Setting(Generic[Value]):
    """Declared once; flags, YAML keys, log lines, the form and the help all derive from this."""

    name: str
    kind: Kind[Value]
    help: str
    affects: Affects = Affects.DISPLAY
    aliases: tuple[str, ...] = ()
    exclusive_group: tuple[str, str] | None = None
    """(group, form). A later source that gives the group in another form replaces this."""

    @property
    def flag(self) -> str:
        return as_flag(self.name)

    def read(self, words: Sequence[str], origin: str = "") -> Value:
        try:
            return self.kind.read(words)
        except ValueError as error:
            where = f" (from {origin})" if origin not in ("", FLAGS) else ""
            raise SettingError(f"{self.flag}{where}: {error}") from None

    def parse(self, given: "SettingValue") -> "SettingValue":
        if given.unknown:
            return given
        if not given.implied:
            return replace(given, value=self.read(given.words, given.origin))
        try:
            return replace(given, value=self.kind.read(given.words))
        except ValueError as error:  # A damaged row of a log matters only if it is needed.
            return replace(given, unknown=f"in {given.origin}, {error}")


FLAGS = "flag"
_LOOKS_AT_ONCE = 16


def as_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class SettingValue:
    value: Any
    words: tuple[str, ...]
    """As typed, so that the setting can be shown and given again."""
    origin: str
    layer: int = 0
    implied: bool = False
    """Printed by a log or read off index maps, and not typed by anyone."""
    droppable: bool = False
    """Whether a trainer that lacks the setting may leave it out."""
    unknown: str | None = None
    """Why the source could not tell the value."""
    assumed: str | None = None
    """Why the run may have had another value."""

    def __str__(self) -> str:
        if len(self.words) > 1:
            return shlex.join(self.words)
        return "".join(self.words) or "true"


@dataclass(frozen=True)
class Config:
    values: Mapping[Setting[Any], SettingValue] = field(default_factory=dict)
    folders: tuple[Path, ...] = ()
    """Where the relative paths of the sources are tried before the working directory."""
    typed_words: frozenset[str] = frozenset()
    """The values on the command line. A path among them starts from the working directory."""
    moves: tuple[PathMap, ...] = ()
    map_folders: tuple[Path, ...] = ()
    """Folders of index maps that were named as sources."""
    index_copies: str | None = None
    """The folder into which the trainer downloaded the indexes of its remote corpora."""
    unparsed: Mapping[str, SettingValue] = field(default_factory=dict)
    """By name, the values of settings that only some trainers have."""

    corpora_found: dict[str, tuple[Path, bool]] = field(default_factory=dict, compare=False)
    """Each path's prefix, and whether a corpus is there. The plans of one run share this."""
    other_files: tuple[Path, ...] = ()
    """Files that the sources name in flags that are no settings, such as DeepSpeed's config."""
    flags_seen: frozenset[str] = frozenset()
    """Every flag of the trainer's that a script, a YAML file or a pasted command holds."""
    unrecognised: tuple[str, ...] = ()
    """Flags, and rows of a log, that no known trainer has."""
    token_format: TokenFormat | None = None
    """Set where the corpora are files of bare tokens."""
    recorded: object = field(default=None, compare=False)
    """What a trainer's own reader found, and no flag could say. Only that trainer looks inside."""

    def reading(self, settings: Iterable[Setting[Any]]) -> "Config":
        """Return the config with these settings parsed. Each trainer reads only its own."""
        own = {s: s.parse(self.unparsed[s.name]) for s in settings if s.name in self.unparsed}
        names = {setting.name for setting in own}
        others = {name: given for name, given in self.unparsed.items() if name not in names}
        return replace(self, values={**own, **self.values}, unparsed=others)

    def __contains__(self, setting: Setting[Any]) -> bool:
        return setting in self.values

    def __getitem__(self, setting: Setting[Value]) -> Value | None:
        if setting not in self.values:
            return None
        given = self.values[setting]
        if given.unknown:
            raise MissingSetting(
                f"{setting.flag} cannot be known: {given.unknown}. Give it as a flag"
            )
        value: Value = given.value
        return value

    def get(self, setting: Setting[Value], default: Value) -> Value:
        value = self[setting]
        return default if value is None else value

    def known(self, setting: Setting[Value]) -> Value | None:
        """The value, or None even where a source names the setting but cannot tell its value."""
        if setting in self.values:
            value: Value | None = self.values[setting].value
            return value
        return None

    def has_any(self, *settings: Setting[Any]) -> bool:
        return any(setting in self.values for setting in settings)

    def states(self, setting: Setting[Any]) -> bool:
        """Whether a source gave the value, as opposed to a default."""
        return self.known(setting) is not None and self.values[setting].layer >= 0

    def require(self, setting: Setting[Value], purpose: str = "") -> Value:
        value = self[setting]
        if value is None:
            raise MissingSetting(f"{setting.flag} is needed{purpose and ' ' + purpose}")
        return value

    def overrides(self, later: Setting[Any], earlier: Setting[Any]) -> bool:
        both = later in self and earlier in self
        return both and self.values[later].layer > self.values[earlier].layer

    def with_defaults(self, defaults: Mapping[Setting[Any], str]) -> "Config":
        filled = {
            setting: SettingValue(setting.read([word]), (word,), "default", layer=-1)
            for setting, word in defaults.items()
        }
        return replace(self, values={**filled, **self.values})

    def with_values(self, given: Mapping[Setting[Any], SettingValue]) -> "Config":
        return replace(self, values={**self.values, **given})

    def without(self, settings: Iterable[Setting[Any]]) -> "Config":
        dropped = set(settings)
        return replace(self, values={s: g for s, g in self.values.items() if s not in dropped})

    def moved(self, path: str) -> str:
        return moved(path, self.moves)

    def locate(self, path: str, exists: Callable[[Path], bool] = os.path.exists) -> Path:
        """Return where one of the run's paths is now or, if nowhere, where it was expected."""
        expected = as_path(self.moved(path))
        if is_url(expected):
            return expected
        found = next(filter(exists, self.places(path)), expected) if self.folders else expected
        return _as_given(found, expected)

    def places(self, path: str) -> list[Path]:
        """Return where one of the run's local paths may be, the likeliest first."""
        own = Path(self.moved(path))
        beside_sources = [folder / own for folder in self.folders]
        # The new side of a path map is typed too.
        if path in self.typed_words or self.moved(path) != path:
            return list(dict.fromkeys([own, *beside_sources]))
        return list(dict.fromkeys([*beside_sources, own]))

    def other_match(self, path: str) -> Path | None:
        """Return a second corpus that a source's relative path could name, if there is one."""
        if path in self.typed_words or self.moved(path) != path or is_url(path):
            return None
        if self.token_format:
            others = (place for place in self.places(path) if os.path.isfile(place))
            return next((p for p in others if not is_same_file(p, self.corpus_prefix(path))), None)
        chosen = index_path(self.corpus_prefix(path))
        for place in self.places(path)[1:]:
            other = index_path(prefix_of(place))
            if is_corpus(place) and not is_same_file(other, chosen):
                return prefix_of(place)
        return None

    def absent_corpora(self, paths: Sequence[str]) -> list[str]:
        """Look for all at once: on a network file system each look takes milliseconds."""
        new = [path for path in dict.fromkeys(paths) if path not in self.corpora_found]
        if new:
            list(in_threads(self.corpus_prefix, new, min(_LOOKS_AT_ONCE, len(new) // 16)))
        return [path for path in paths if not self.corpora_found[path][1]]

    def corpus_prefix(self, path: str) -> Path:
        if path not in self.corpora_found:
            self.corpora_found[path] = self._find_corpus(path)
        return self.corpora_found[path][0]

    def _find_corpus(self, path: str) -> tuple[Path, bool]:
        if self.token_format:
            file = self.locate(path, os.path.isfile)
            return file, is_url(file) or os.path.isfile(file)
        if is_url(self.moved(path)):  # Only opening it asks the server.
            return self._remote_prefix(path), True
        expected = Path(self.moved(path))
        for candidate in self.places(path):
            if is_corpus(candidate):
                if candidate.suffix in (".idx", ".bin"):
                    candidate = prefix_of(candidate)
                    expected = prefix_of(expected)
                if candidate != expected and is_same_file(
                    index_path(candidate), index_path(expected)
                ):
                    return expected, True
                return candidate, True
        return prefix_of(expected), False

    def _remote_prefix(self, path: str) -> Url:
        prefix = Url(prefix_of(self.moved(path)))
        if self.index_copies and is_url(path):
            bucket_and_key = path.partition("://")[2].lstrip("/")
            prefix.index_copy = self.locate(f"{self.index_copies}/{bucket_and_key}.idx")
        return prefix


def _as_given(found: Path, given: Path) -> Path:
    """Keep the name that the source uses, where that leads to the same file from here."""
    if found == given or is_same_file(found, given):
        return given
    return found
