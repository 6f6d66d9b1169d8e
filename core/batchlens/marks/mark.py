"""A mark, and the file that holds it. docs/marks.md describes the format."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from batchlens.common.textfiles import read_json
from batchlens.config.settings import STREAMS
from batchlens.errors import DataError
from batchlens.run.address import Address

FORMAT = "batchlens-mark"
VERSION = 1

Kind = Literal["iteration", "window", "document"]

_NOTHING = type(None)
_FIELDS: dict[str, tuple[type, ...]] = {
    "kind": (str,),
    "note": (str,),
    "made": (str,),
    "digest": (str,),
    "job": (int,),
    "job_fingerprint": (str, _NOTHING),
    "stream": (str,),
    "iteration": (int, _NOTHING),
    "sample": (int, _NOTHING),
    "token": (int,),
    "corpus": (str, _NOTHING),
    "corpus_as_listed": (str, _NOTHING),
    "document": (int, _NOTHING),
}
_NEEDED = {"iteration": "iteration", "window": "sample", "document": "document"}
_LARGEST = 2**62


@dataclass(frozen=True)
class StoredDocument:
    corpus: str
    """Its absolute prefix."""
    number: int
    as_listed: str | None = None
    """The corpus's path in the run's settings, by which it is found after the data has moved."""


@dataclass(frozen=True)
class Mark:
    id: str
    kind: Kind
    address: Address
    """A document's mark uses only the token offset."""
    document: StoredDocument | None
    """For a window, the document that it was marked for, if there is one."""
    digest: str
    note: str
    made: str
    """When, in UTC and ISO 8601."""
    job_fingerprint: str | None = None
    """It finds the job again when other logs are named, and the jobs' numbers shift."""

    @property
    def place(self) -> tuple[object, ...]:
        """This is equal for two marks of the same thing."""
        address = self.address
        if self.kind == "document" and self.document:
            return self.document.corpus, self.document.number, self.digest
        if self.kind == "window":
            return self.kind, address.stream, address.sample, self.digest
        return self.kind, address.stream, address.iteration, self.digest


def text_of(mark: Mark) -> str:
    address, document = mark.address, mark.document
    content = {
        "format": FORMAT,
        "version": VERSION,
        "kind": mark.kind,
        "note": mark.note,
        "made": mark.made,
        "digest": mark.digest,
        "job": address.job,
        "job_fingerprint": mark.job_fingerprint,
        "stream": address.stream,
        "iteration": address.iteration,
        "sample": address.sample,
        "token": address.token,
        "corpus": document and document.corpus,
        "corpus_as_listed": document and document.as_listed,
        "document": document and document.number,
    }
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def read_mark(path: Path) -> Mark:
    content = read_json(path)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise DataError(f"{path} is damaged: it does not say that it is a mark")
    version = content.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DataError(
            f"{path} is a mark of version {version}, from a newer batchlens. This one reads "
            f"version {VERSION}: upgrade it"
        )
    wrong = _wrong_field(content)
    if wrong:
        raise DataError(f"{path} is damaged: its field `{wrong}` is missing or wrong")
    address = Address(
        content["job"], content["stream"], content["iteration"], content["sample"], content["token"]
    )
    document = None
    if content["document"] is not None:
        document = StoredDocument(
            content["corpus"], content["document"], content["corpus_as_listed"]
        )
    return Mark(
        id=path.stem,
        kind=content["kind"],
        address=address,
        document=document,
        digest=content["digest"],
        note=content["note"],
        made=content["made"],
        job_fingerprint=content["job_fingerprint"],
    )


def _wrong_field(content: dict[str, Any]) -> str | None:
    if content.get("version") != VERSION:
        return "version"
    for name, types in _FIELDS.items():
        if name not in content or type(content[name]) not in types:
            return name
        if isinstance(content[name], int) and not 0 <= content[name] < _LARGEST:
            return name
    if content["kind"] not in _NEEDED:
        return "kind"
    if content[_NEEDED[content["kind"]]] is None:
        return _NEEDED[content["kind"]]
    if content["stream"] not in STREAMS:
        return "stream"
    if content["job"] < 1:
        return "job"
    if content["document"] is not None and content["corpus"] is None:
        return "corpus"
    return None
