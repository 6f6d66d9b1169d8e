"""A corpus is a prefix, which may itself contain dots. These functions name and find prefixes."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from batchlens.common import git_lfs
from batchlens.common.phrases import distinct_names
from batchlens.common.progress import report
from batchlens.corpus.index import MAGIC, OLD_MAGIC
from batchlens.corpus.shards import SHARD_SUFFIX, remember_shard
from batchlens.storage.dispatch import exists
from batchlens.storage.urls import Url, as_path, is_url

_SHORT_ENOUGH = 12


def prefix_of(path: str | os.PathLike[str]) -> Path:
    """Return the corpus's prefix, given that prefix, its `.idx`, its `.bin` or a shard."""
    if is_url(path):
        return _remote_prefix(as_path(path))
    name = os.path.expanduser(path)
    if name.endswith((".idx", ".bin")) and not os.path.exists(f"{name}.idx"):
        shard = SHARD_SUFFIX.search(name)
        if shard:
            # Megatron's own parts can be named like shards, and each has an index.
            own_index = os.path.exists(f"{name[:-4]}.idx")
            name = name[:-4] if own_index else name[: shard.start()]
        else:
            name = name[:-4]
    return Path(name)


def _remote_prefix(url: Path) -> Path:
    if url.suffix not in (".idx", ".bin"):
        return url
    whole = url.with_suffix("")
    shard = SHARD_SUFFIX.search(str(url))
    if not shard or exists(index_path(whole)):
        return whole
    prefix = Url(str(url)[: shard.start()])
    remember_shard(prefix, last=int(shard[2]))
    return prefix


def index_path(prefix: Path) -> Path:
    return as_path(f"{prefix}.idx")


def data_path(prefix: Path) -> Path:
    return as_path(f"{prefix}.bin")


def is_absent(path: str | os.PathLike[str]) -> bool:
    """A path behind a folder that we may not enter is not absent: opening it will say why."""
    if is_url(path):
        return not exists(as_path(path))
    try:
        os.stat(path)
    except PermissionError:
        return False
    except (OSError, ValueError):
        return True
    return False


def is_corpus(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(index_path(prefix_of(path)))


def is_same_file(one: Path, other: Path) -> bool:
    """Return False if either cannot be reached, or is on a server."""
    try:
        return os.path.samefile(one, other)
    except (OSError, ValueError):
        return False


def is_same_corpus(one: Path, other: Path) -> bool:
    """Return whether two prefixes lead to one corpus, through whatever links."""
    if one == other:
        return True
    if os.path.isfile(one) and os.path.isfile(other):  # Files of bare tokens.
        return is_same_file(one, other)
    return is_same_file(index_path(one), index_path(other))


def short_name(prefix: str | os.PathLike[str]) -> str:
    """Return a name for narrow columns, without the `_text_document` that preprocessing adds."""
    path = as_path(prefix)
    name = path.name.removesuffix("_document").removesuffix("_text")
    if name in ("", "data", "document", "text"):
        return path.absolute().parent.name
    return name


def names_of(prefixes: Iterable[Path]) -> dict[Path, str]:
    """Return a name for each corpus that keeps what tells it from the others."""
    short = {prefix: short_name(prefix) for prefix in prefixes}
    unique = len(set(short.values())) == len(short)
    if unique and max(map(len, short.values()), default=0) <= _SHORT_ENOUGH:
        return short
    full = short if unique else {prefix: str(prefix) for prefix in short}
    cut = distinct_names(full.values())
    return {prefix: cut.get(name, short[prefix]) for prefix, name in full.items()}


def folders_under(
    folder: Path, on_error: Callable[[OSError], object]
) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Walk as `os.walk` does, in name order. Skip hidden folders, and enter each only once."""
    entered = set()
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        report(f"Looking in {folder}", 0, 0)
        real = os.path.realpath(parent)
        if real in entered:
            folders.clear()
            continue
        entered.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield Path(parent), folders, sorted(names)


def is_corpus_index(path: Path) -> bool:
    """Return whether this is a corpus's `.idx`, even a damaged one, and not another program's."""
    if path.suffix != ".idx" or is_absent(path) or os.path.isdir(path):
        return False
    if not os.path.isfile(path):
        return not os.path.exists(path)  # It is out of reach, and opening it will say so.
    try:
        with path.open("rb") as file:
            known = file.read(64).startswith((MAGIC, OLD_MAGIC, git_lfs.POINTER))
    except OSError:
        return True
    return known or path.with_suffix(".bin").exists()
