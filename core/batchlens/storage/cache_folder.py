"""Where our disposable cache lives, and keeping it within its size."""

import heapq
import json
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from batchlens.common import temporaries
from batchlens.common.phrases import counted
from batchlens.common.progress import note
from batchlens.common.typed_numbers import byte_count
from batchlens.errors import DataError, SettingError, explain

DEFAULT_LIMIT = 20 * 10**9
ABOUT = "about.json"
# Only names of this shape are ever deleted, whatever else the folder holds.
_ENTRY = re.compile(rf"[0-9a-f]{{32}}({temporaries.SUFFIX_PATTERN})?")
_OWN_FILES = (
    *(ABOUT, "document_index", "sample_index", "shuffle_index", "tokens"),
    *("ranges", "content", "values"),
    *("documents", "marks", "shuffle", "counts"),  # As release 0.1 named them.
)
_ABANDONED_AFTER = 24 * 3600


@dataclass(frozen=True)
class CacheEntry:
    path: Path
    size: int
    used: float
    label: str


_measured: dict[Path, dict[str, CacheEntry]] = {}
"""The finished entries last seen in each folder, by name. Their sizes never change."""
_unusable: set[Path] = set()


def cache_folder() -> Path:
    chosen = os.environ.get("BATCHLENS_CACHE_DIR")
    if chosen:
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "batchlens")


def entries_folder() -> Path:
    return cache_folder() / "orders"


def size_limit() -> int:
    word = os.environ.get("BATCHLENS_CACHE_SIZE")
    if word is None:
        with suppress(OSError, ValueError):
            return int((cache_folder() / "max-size").read_text())
        return DEFAULT_LIMIT
    try:
        return byte_count(word)
    except ValueError as error:
        raise SettingError(f"BATCHLENS_CACHE_SIZE: {error}") from None


def set_size_limit(limit: int) -> None:
    cache_folder().mkdir(parents=True, exist_ok=True)
    (cache_folder() / "max-size").write_text(f"{limit}\n")
    make_room(0)


def how_to_hold(size: int) -> str:
    """Return the advice that gives the cache room for this many bytes."""
    unit, letter = (10**9, "G") if size > 10**9 else (10**6, "M")
    enough = f"{-(-size // unit)}{letter}"
    if "BATCHLENS_CACHE_SIZE" in os.environ:
        return f"set BATCHLENS_CACHE_SIZE={enough}"
    return f"run `batchlens cache --max-size {enough}`"


def note_unusable(error: OSError) -> None:
    """Tell the user, once, that the cache cannot be written."""
    where = cache_folder()
    if where not in _unusable:
        _unusable.add(where)
        note(
            f"Cannot use the cache in {where} ({error.strerror or error}): going on in memory. "
            "To keep built orders, set BATCHLENS_CACHE_DIR to another folder"
        )


def entries() -> list[CacheEntry]:
    """Return everything in the cache, least recently used first."""
    _measured.pop(entries_folder(), None)
    return sorted(_survey(), key=lambda entry: entry.used)


def has_room(needed: int) -> bool:
    return needed + sum(entry.size for entry in _survey()) <= size_limit()


def make_room(needed: int) -> None:
    """Remove what killed builds left, then the least recently used, until `needed` fits."""
    excess = needed - size_limit()
    oldest_first = []
    for entry in _survey():
        if _abandoned(entry):
            remove(entry.path)
            continue
        excess += entry.size
        if _finished(entry.path.name):
            oldest_first.append((entry.used, entry.path, entry.size))
    if excess > 0:
        heapq.heapify(oldest_first)
    while excess > 0 and oldest_first:
        used, path, size = heapq.heappop(oldest_first)
        now = _measure(path)
        if now and now.used > used:  # It was read since it was measured.
            _measured.get(path.parent, {})[path.name] = now
            heapq.heappush(oldest_first, (now.used, path, size))
        else:
            remove(path)
            excess -= size


def _survey() -> list[CacheEntry]:
    """List the cache, and measure only the entries that are new or still being written."""
    folder = entries_folder()
    found = {}
    before = _measured.get(folder, {})
    with suppress(OSError):
        for name in os.listdir(folder):
            entry = before.get(name) or _measure(folder / name)
            if entry:
                found[name] = entry
    _measured[folder] = {name: entry for name, entry in found.items() if _finished(name)}
    return list(found.values())


def _measure(path: Path) -> CacheEntry | None:
    """Return an entry's size and last use, or None if it is not ours or is gone."""
    with suppress(OSError):
        own = _own_files(path) if _ENTRY.fullmatch(path.name) else None
        if own or (own is not None and not any(path.iterdir())):
            size = sum(file.stat().st_size for file in own or ())
            return CacheEntry(path, size, path.stat().st_mtime, _label(path))
    return None


def _finished(name: str) -> bool:
    return not name.endswith(".tmp")


def remove(entry: Path) -> None:
    with suppress(OSError):
        _delete(entry)


def clear() -> None:
    """Delete all that can be deleted, and then raise if anything could not."""
    errors = []
    with suppress(FileNotFoundError):
        for name in filter(_ENTRY.fullmatch, os.listdir(entries_folder())):
            try:
                _delete(entries_folder() / name)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                errors.append(error)
    if errors:
        count = counted(len(errors), "entry", "entries")
        raise DataError(f"Could not delete {count} of the cache: {explain(errors[0])}")


def _delete(entry: Path) -> None:
    """Delete our own files, and the folder if that empties it."""
    _measured.get(entry.parent, {}).pop(entry.name, None)
    for file in _own_files(entry):
        file.unlink(missing_ok=True)
    if not entry.is_symlink() and not any(entry.iterdir()):
        entry.rmdir()


def _own_files(entry: Path) -> list[Path]:
    if entry.is_symlink():
        return []
    return [f for f in entry.iterdir() if f.name in _OWN_FILES]


def _abandoned(entry: CacheEntry) -> bool:
    builder = _ENTRY.fullmatch(entry.path.name)
    if not builder or not builder["pid"]:
        return False
    if builder["host"] == os.uname().nodename:
        try:
            os.kill(int(builder["pid"]), 0)
        except (ProcessLookupError, OverflowError):
            return True
        except PermissionError:
            pass
    return time.time() - entry.used > _ABANDONED_AFTER


def _label(entry: Path) -> str:
    try:
        return str(json.loads((entry / ABOUT).read_bytes())["label"])
    except (OSError, ValueError, KeyError, TypeError):
        return "(unfinished)"
