"""Completing a path, as Tab does in a shell."""

import os
from dataclasses import dataclass
from itertools import islice

_MOST_LISTED = 20_000  # Entries of one folder. A key must not wait for a million.


@dataclass(frozen=True)
class Completion:
    text: str
    choices: list[str]
    """The names that it may go on to, if there are several."""


def complete_path(typed: str, corpora: bool = False) -> Completion:
    """With `corpora`, a `.idx` and its `.bin` count as one name: their prefix."""
    start = os.path.basename(typed)
    folder = typed.removesuffix(start)
    names = set()
    try:
        with os.scandir(os.path.expanduser(folder) or ".") as entries:
            for entry in islice(entries, _MOST_LISTED):
                is_hidden = entry.name.startswith(".") and not start
                if entry.name.startswith(start) and not is_hidden:
                    names.add(_name_of(entry, corpora))
    except (OSError, ValueError):
        return Completion(typed, [])
    choices = sorted(name for name in names if name.startswith(start))
    if not choices:
        return Completion(typed, [])
    shared = choices[0]
    while not choices[-1].startswith(shared):
        shared = shared[:-1]
    return Completion(folder + shared, choices if len(choices) > 1 else [])


def _name_of(entry: os.DirEntry[str], corpora: bool) -> str:
    if entry.is_dir():
        return f"{entry.name}/"
    if corpora and entry.name.endswith((".idx", ".bin")):
        return entry.name[:-4]
    return entry.name
