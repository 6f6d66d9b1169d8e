"""The dictionary that Megatron saved: a torch file, or the bytes that a `.metadata` points to."""

import os
from contextlib import suppress
from io import BytesIO
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from batchlens.common import limits
from batchlens.common.phrases import byte_size
from batchlens.errors import DataError
from batchlens.sources.checkpoints.inert_pickle import Refused, scalars_in
from batchlens.sources.checkpoints.layout import METADATA
from batchlens.sources.checkpoints.torch_file import INSTEAD, opened, read_torch_file

_COMMON_STATE = "common_state/shard_0_1"
_PLACE = {"relative_path": str, "offset": int, "length": int}


def saved_in(file: Path) -> object:
    """Return the dictionary that holds the arguments, if the file is what it seems."""
    if file.name != METADATA:
        return read_torch_file(file)
    with opened(file) as stream:
        size = os.fstat(stream.fileno()).st_size
        head = stream.read(min(size, limits.METADATA_BYTES))
        with suppress(ValueError, DataError):
            match _read_place(file, *_likely_place(head)):
                case {"args": _} as saved:
                    return saved
        if _COMMON_STATE.encode() in head:
            place = _scanned_place(head)
            if place:
                return _read_place(file, *place)
        if size > len(head):
            raise Refused(
                f"does not point to the arguments within the limit of {byte_size(len(head))}"
            )
    raise DataError(
        f"{file} does not point to the arguments, and no common.pt is beside it. The checkpoint is "
        f"incomplete, or has the format torch_dcp or fsdp_dtensor, which is not read. {INSTEAD}"
    )


def _read_place(metadata: Path, name: str, offset: int, length: int) -> object:
    if Path(name).is_absolute() or ".." in Path(name).parts or not name.isprintable():
        raise DataError(f"{metadata} points to a file outside the checkpoint. {INSTEAD}")
    saved = read_torch_file(metadata.parent / name, range(offset, offset + length))
    if isinstance(saved, list) and len(saved) == 1:
        return saved[0]
    return saved


def _likely_place(head: bytes) -> tuple[str, int, int]:
    """Read the entry alone, since a large model's list of shards takes seconds to scan.

    A pickle spells each file's name only once, and torch lists the entries file by file.
    """
    start = head.index(_COMMON_STATE.encode(), head.index(b"storage_data")) + len(_COMMON_STATE)
    entry = BytesIO(head[start : start + 1024])
    offset, length = islice((each for each in scalars_in(entry) if type(each) is int), 2)
    end = head.rindex(b".distcp", 0, start + entry.tell()) + len(".distcp")
    return head[head.rindex(b"__", max(0, end - 64), end) : end].decode(), offset, length


def _scanned_place(head: bytes) -> tuple[str, int, int] | None:
    """Each key of `storage_data` has an `fqn`, and is followed by the fields of its value."""
    place: dict[str, Any] | None = None
    for field, value in pairwise(scalars_in(BytesIO(head))):
        if field == "fqn":
            place = {} if value == _COMMON_STATE else None
        elif place is not None and field in _PLACE and type(value) is _PLACE[field]:
            place[field] = value
            if len(place) == len(_PLACE):
                return place["relative_path"], place["offset"], place["length"]
    return None
