"""Marks as another person needs them: plain values, and a command that shows each."""

import os
from dataclasses import dataclass
from typing import Any

from batchlens.errors import RangeError
from batchlens.marks.mark import Mark
from batchlens.marks.places import CheckedMark
from batchlens.run.address import segment_of
from batchlens.run.portable import portable_words
from batchlens.run.run import Run
from batchlens.storage.urls import without_secrets
from batchlens.text.vocabulary import text_or_ids


@dataclass(frozen=True)
class HandedMark:
    checked: CheckedMark
    command: list[str]
    """It works from any folder."""
    excerpt: str

    def as_dict(self) -> dict[str, Any]:
        mark = self.checked.mark
        address, document = mark.address, mark.document
        in_a_stream = mark.kind != "document"
        return {
            "id": mark.id,
            "iteration": address.iteration,
            "sample": address.sample,
            "corpus": document and without_secrets(document.corpus),
            "document": document and document.number,
            "note": mark.note,
            "kind": mark.kind,
            "job": address.job if in_a_stream else None,
            "stream": address.stream if in_a_stream else None,
            "made": mark.made,
            "status": self.checked.status,
            "reason": self.checked.reason or None,
            "command": self.command,
        }


def hand_over(run: Run, marks: list[CheckedMark]) -> list[HandedMark]:
    if not marks:
        return []
    words = portable_words(run)
    handed = []
    for checked in marks:
        excerpt = ""
        if checked.excerpt is not None:
            excerpt = text_or_ids(checked.excerpt, run.text.vocabulary)
        handed.append(HandedMark(checked, _command(run, words, checked.mark), excerpt))
    return handed


def _command(run: Run, words: list[str], mark: Mark) -> list[str]:
    address = mark.address
    if mark.kind == "document" and mark.document:
        number = mark.document.number
        if run.config.token_format:  # Bare tokens can be read only through a run.
            flags = ["--corpus", without_secrets(mark.document.corpus), "--document", str(number)]
            return ["batchlens", "find", *words, *flags]
        command = [
            "batchlens",
            "dump",
            without_secrets(mark.document.corpus),
            *_tokenizer_flag(run),
        ]
        return [*command, "--document-range", str(number), str(number + 1)]
    command = ["batchlens", "dump", *words, *_job_flag(run, mark)]
    if address.stream != "train":
        command += ["--stream", address.stream]
    if address.sample is None:
        return [*command, "--iteration", str(address.iteration)]
    return [*command, "--sample", str(address.sample)]


def _job_flag(run: Run, mark: Mark) -> list[str]:
    """The flag also keeps the command right after a later job has rolled the place back."""
    log = run.inputs.log
    try:
        segment = segment_of(run, mark.address)
    except RangeError:
        return ["--job", str(mark.address.job)]
    if len(log.jobs if log else run.history.jobs) == 1:
        return []
    if mark.address.iteration is None:
        return ["--job", str(mark.address.job)]
    return ["--job", str(segment.history.job_at(mark.address.iteration).number)]


def _tokenizer_flag(run: Run) -> list[str]:
    vocabulary = run.text.vocabulary
    if vocabulary and os.path.exists(vocabulary.name):
        return ["--tokenizer", os.path.abspath(vocabulary.name)]
    return []
