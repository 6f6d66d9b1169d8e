"""Writing output files so that they appear whole or not at all, and never replace an input."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from batchlens.common.phrases import byte_size
from batchlens.common.temporaries import temporary_name
from batchlens.corpus.paths import data_path, index_path, prefix_of
from batchlens.corpus.reader import IndexedCorpus
from batchlens.corpus.shards import Shards, shard_paths
from batchlens.errors import DataError, OutputExists
from batchlens.storage.urls import as_path, is_url


def files_of(corpus: IndexedCorpus) -> list[Path]:
    data = corpus.data.paths if isinstance(corpus.data, Shards) else []
    return [index_path(corpus.prefix), data_path(corpus.prefix), *data]


def check_outputs(outputs: list[Path], inputs: Iterable[Path], force: bool) -> None:
    """Raise unless these files may be written. An input is never replaced, under any name."""
    existing = {_identity(output): output for output in outputs}
    existing.pop(None, None)
    if existing:
        for clash in existing.keys() & filter(None, map(_identity, inputs)):
            raise DataError(
                f"{existing[clash]} is one of the inputs: choose another name for the output"
            )
    for output in outputs:
        if is_url(output):
            raise DataError(f"{as_path(output)} is on a server: write the output to a local path")
        if not output.parent.is_dir():
            raise DataError(f"the folder {output.parent} does not exist: create it first")
        if output.is_dir():
            raise DataError(f"{output} is a folder: name a file")
        if os.path.lexists(output) and not force:
            raise OutputExists(f"{output} exists")


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def corpus_outputs(prefix: Path) -> list[Path]:
    """Return a new corpus's files. The index is last, so that half a corpus never opens."""
    if shard_paths(prefix):
        raise DataError(f"{prefix} names a sharded corpus: choose another name for the output")
    return [data_path(prefix), index_path(prefix)]


def new_prefix_of(word: str) -> Path:
    if not os.path.basename(word).strip("."):
        raise DataError(f"{word} is a folder: name the corpus too, as {os.path.join(word, 'all')}")
    return prefix_of(word)


def check_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise DataError(
            f"{folder} has {byte_size(free)} free, and this needs {byte_size(needed)}: "
            "free some space, or write elsewhere"
        )


def write_error(path: Path, error: OSError) -> DataError:
    return DataError(f"cannot write {path}: {error.strerror or error}")


def keep_mode(output: Path, temporary: Path) -> None:
    """Give the new file the group and mode of the one that it replaces, if there is one."""
    if temporary.is_symlink() or not output.exists():  # A link leads to an input.
        return
    with suppress(OSError):  # We may not be in that group.
        os.chown(temporary, -1, output.stat().st_gid)
    shutil.copymode(output, temporary)


def publish(temporaries: list[Path], outputs: list[Path]) -> None:
    """Rename in order. The old index is removed first, so it is never beside the new data."""
    for temporary, output in zip(temporaries, outputs, strict=True):
        keep_mode(output, temporary)
    if len(outputs) > 1:
        outputs[-1].unlink(missing_ok=True)
    for temporary, output in zip(temporaries, outputs, strict=True):
        os.replace(temporary, output)
    with suppress(OSError):  # Some file systems cannot sync a folder.
        _sync(outputs[-1].parent)


def discard(temporaries: list[Path]) -> None:
    for temporary in temporaries:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def staged(outputs: list[Path], durable: bool = True) -> Iterator[list[Path]]:
    """Yield temporary names to write to, and rename them to the outputs if the block succeeds."""
    temporaries = list(map(temporary_name, outputs))
    try:
        yield temporaries
        if durable:
            for temporary in temporaries:
                if not temporary.is_symlink():
                    _sync(temporary)
        publish(temporaries, outputs)
    except OSError as error:
        raise write_error(outputs[-1], error) from error
    finally:
        discard(temporaries)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
