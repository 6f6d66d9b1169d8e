"""Making a mark of a place in a run, and holding a mark against the run as it is now."""

import secrets
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal

from batchlens.common.arrays import Array, ints
from batchlens.common.progress import report
from batchlens.corpus.paths import is_same_corpus
from batchlens.errors import BatchlensError, DataError, RangeError, SettingError
from batchlens.marks.mark import Kind, Mark, StoredDocument
from batchlens.run.address import Address, digest_at, digest_of, is_in_its_batch, segment_of
from batchlens.run.corpus_names import listed_paths
from batchlens.run.identity import fingerprint_of
from batchlens.run.portable import absolute_if_there
from batchlens.run.run import Run
from batchlens.storage.urls import as_path, without_secrets

Status = Literal["same", "changed", "unchecked"]
_EXCERPT_TOKENS = 96


@dataclass(frozen=True)
class CheckedMark:
    mark: Mark
    status: Status
    reason: str = ""
    """Why it is not the same."""
    excerpt: Array | None = None
    """The first tokens from the marked offset on."""


def mark_iteration(run: Run, address: Address, note: str) -> Mark:
    address = replace(address, sample=None, token=0)
    if not address.iteration:
        raise RangeError("There is no iteration 0: they count from 1")
    try:
        digest = digest_at(run, address)
    except (DataError, SettingError):  # A note on a loss curve is worth keeping without the data.
        digest = ""
    return _new(run, "iteration", address, None, digest, note)


def mark_window(
    run: Run, address: Address, note: str, document: tuple[Path, int] | None = None
) -> Mark:
    """`document` is the one that the window is marked for. A window of only one needs none."""
    digest = digest_at(run, address)
    if not document and address.sample is not None:
        stream = segment_of(run, address).stream(address.stream)
        spans = stream.read(ints([address.sample])).documents(0)
        held = {(span.corpus.prefix, span.document) for span in spans if span.document is not None}
        if len(held) == 1:
            document = held.pop()
    stored = _stored(run, *document) if document else None
    return _new(run, "window", address, stored, digest, note)


def mark_document(run: Run, prefix: Path, number: int, note: str, token: int = 0) -> Mark:
    digest = digest_of([run.open_corpus(prefix)[number]])
    return _new(run, "document", Address(token=token), _stored(run, prefix, number), digest, note)


def check_marks(run: Run, marks: list[Mark]) -> list[CheckedMark]:
    checked = []
    for done, mark in enumerate(marks):
        report("Checking the marks", done, len(marks))
        checked.append(check(run, mark))
    return checked


def check(run: Run, mark: Mark) -> CheckedMark:
    if not mark.digest:
        return CheckedMark(mark, "unchecked", "the data could not be read when it was marked")
    try:
        return _checked(run, mark)
    except RangeError as error:
        return CheckedMark(mark, "changed", str(error))
    except BatchlensError as error:
        return CheckedMark(mark, "unchecked", str(error))


def _checked(run: Run, mark: Mark) -> CheckedMark:
    address = mark.address
    tokens = None
    if mark.kind == "document" and mark.document:
        tokens = run.open_corpus(as_path(mark.document.corpus))[mark.document.number]
        digest = digest_of([tokens])
    else:
        digest = digest_at(run, address)
    if digest != mark.digest:
        return CheckedMark(mark, "changed", f"the {mark.kind} holds other tokens now")
    if not is_in_its_batch(run, address):
        reason = f"iteration {address.iteration:,} does not read this window now"
        return CheckedMark(mark, "changed", reason)
    if address.sample is not None:
        stream = segment_of(run, address).stream(address.stream)
        tokens = stream.read(ints([address.sample])).tokens
    if tokens is None:
        return CheckedMark(mark, "same")
    return CheckedMark(mark, "same", excerpt=tokens[address.token :][:_EXCERPT_TOKENS].copy())


def _stored(run: Run, prefix: Path, number: int) -> StoredDocument:
    corpus = without_secrets(absolute_if_there(str(prefix)))
    for path, listed_prefix in listed_paths(run).items():
        if is_same_corpus(listed_prefix, prefix):
            return StoredDocument(corpus, number, without_secrets(path))
    return StoredDocument(corpus, number)


def _new(
    run: Run, kind: Kind, address: Address, document: StoredDocument | None, digest: str, note: str
) -> Mark:
    log = run.inputs.log
    fingerprint = fingerprint_of(log.jobs[address.job - 1]) if log else None
    made = datetime.now(timezone.utc).isoformat(timespec="microseconds")
    return Mark(secrets.token_hex(5), kind, address, document, digest, note, made, fingerprint)
