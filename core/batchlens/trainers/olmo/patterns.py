"""Expanding a pattern of paths, in the spelling of the config, wherever the files are now."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from batchlens.config.config import Config
from batchlens.errors import IF_MOVED, DataError
from batchlens.storage.dispatch import listing
from batchlens.storage.urls import as_path, is_url

_DEEPEST = 32


def expand(pattern: str, config: Config, stars_only: bool, listed: Sequence[str] = ()) -> list[str]:
    """Return the sorted matches: among the files that the run `listed`, or else in storage.

    With `stars_only`, `*` and `**` alone are special. Otherwise the rules are those of `glob`.
    """
    special = re.search(r"\*" if stars_only else r"[*?\[]", pattern)
    if not special:
        return [pattern]
    matches = set(filter(_regex(pattern).fullmatch, listed))
    if matches:
        return sorted(matches)
    base = pattern[: pattern.rfind("/", 0, special.start()) + 1]
    parts = pattern[len(base) :].split("/")
    for folder in _places(base, config):
        matches = {base + name for name in _under(folder, parts, stars_only, 0)}
        if matches:
            return sorted(matches)
    raise DataError(f"No file matches {config.moved(pattern)}. {IF_MOVED}")


def _places(base: str, config: Config) -> list[Path]:
    moved = config.moved(base)
    if is_url(moved):
        return [as_path(moved)]
    return config.places(base or ".")


def _regex(pattern: str) -> re.Pattern[str]:
    wild = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
    parts = re.split(r"(\*\*/|\*\*|\*)", pattern)
    return re.compile("".join(wild.get(part, re.escape(part)) for part in parts))


def _under(folder: Path, parts: list[str], stars_only: bool, depth: int) -> Iterator[str]:
    part, rest = parts[0], parts[1:]
    names = listing(folder)
    if names is None:
        raise DataError(
            f"The server of {folder} cannot list its files, so a pattern cannot be expanded. "
            "Name a checkpoint that has data_paths.txt, or give the files with --data-path"
        )
    if stars_only and part == "**":
        yield from _under(folder, rest or ["*"], stars_only, depth)
        if depth >= _DEEPEST:
            return
        for name in names:
            deeper = _under(folder / name, parts, stars_only, depth + 1)
            yield from (f"{name}/{each}" for each in deeper)
        return
    for name in names:
        if not _fits(name, part, stars_only):
            continue
        if rest:
            yield from (f"{name}/{each}" for each in _under(folder / name, rest, stars_only, depth))
        elif not os.path.isdir(folder / name):
            yield name


def _fits(name: str, part: str, stars_only: bool) -> bool:
    if stars_only:
        return bool(_regex(part).fullmatch(name))
    is_hidden = name.startswith(".") and not part.startswith(".")
    return not is_hidden and fnmatch.fnmatchcase(name, part)
