"""What a run is called. Most are a `train.log`, so the folder is part of the name."""

import os
from pathlib import PurePath

from batchlens.common.escapes import escape
from batchlens.common.phrases import distinct_names
from batchlens.sources.arguments import Arguments

_SAYS_NOTHING = {os.sep, "..", "log", "logs", "out", "output", "slurm", "tb", "tensorboard"}


def run_name(arguments: Arguments) -> str:
    if not arguments.sources:
        return "batchlens"
    source = arguments.sources[0]
    name = os.path.basename(os.path.abspath(source))
    for folder in reversed(PurePath(source).parent.parts):
        if folder not in _SAYS_NOTHING:
            return escape(f"{folder}/{name}")
    return escape(name)


def names_of_pair(ours: Arguments, theirs: Arguments) -> tuple[str, str]:
    """Return the shortest names that tell two runs apart."""
    if ours.sources == theirs.sources:
        return _by_own_flags(ours, theirs), _by_own_flags(theirs, ours)
    paths = [_own_source(ours, theirs), _own_source(theirs, ours)]
    names = distinct_names(paths)
    first, second = (escape(names.get(path, path)) for path in paths)
    if first.isdecimal() or second.isdecimal():  # It would read as an iteration.
        first, second = (escape(os.path.basename(path)) for path in paths)
    if first == second:
        return run_name(ours), run_name(theirs)
    return first, second


def _own_source(ours: Arguments, theirs: Arguments) -> str:
    own = [source for source in ours.sources if source not in theirs.sources]
    return os.path.abspath([*own, *ours.sources, "flags"][0])


def _by_own_flags(ours: Arguments, theirs: Arguments) -> str:
    for name, given in ours.flags.values.items():
        other = theirs.flags.values.get(name)
        if not other or other.words != given.words:
            return escape(f"{name.replace('_', '-')} {given}")
    return run_name(ours)
