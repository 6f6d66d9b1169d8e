"""Windows as text, JSON Lines, a `.npy` array or a preshuffled corpus, written as they are read."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from batchlens.common.arrays import Ints
from batchlens.common.progress import note, report
from batchlens.corpus import output
from batchlens.corpus.writer import write_corpus
from batchlens.errors import DataError
from batchlens.run import guard
from batchlens.run.run import Run
from batchlens.run.selection import Selection
from batchlens.run.stream import NEVER
from batchlens.run.window import Span, Window, Windows
from batchlens.text.padding import may_replace_pad
from batchlens.text.vocabulary import text_or_ids

FORMATS = ("text", "jsonl", "npy", "indexed")
_FORMAT_BY_SUFFIX = {
    ".npy": "npy",
    ".jsonl": "jsonl",
    ".json": "jsonl",
    ".idx": "indexed",
    ".bin": "indexed",
}
# Legal in JSON, but some readers split at them.
_LINE_BREAKS = re.compile("[\x7f-\x9f\u2028\u2029]")
_ENDS_SHOWN = 3


def format_of(path: str) -> str:
    return _FORMAT_BY_SUFFIX.get(Path(path).suffix, "text")


def _source(span: Span) -> str:
    if span.document is None:
        return f"{span.length} of padding"
    tokens = f"{span.offset}:{span.offset + span.length}"
    return f"{span.corpus.name} document {span.document} [{tokens}]"


def _span_json(span: Span) -> dict[str, object]:
    return {
        "corpus": str(span.corpus.prefix),
        "document": span.document,
        "offset": span.offset,
        "length": span.length,
    }


@dataclass(frozen=True)
class Export:
    selection: Selection

    @property
    def _run(self) -> Run:
        return self.selection.run

    def text(self) -> Iterator[str]:
        vocabulary = self._run.text.vocabulary
        for window, iteration in self._windows():
            sources = ", ".join(map(_source, window.documents[:4]))
            more = f" and {len(window.documents) - 4} more" if window.documents[4:] else ""
            when = "" if iteration is None else f", iteration {iteration}"
            body = text_or_ids(window.tokens, vocabulary)
            yield f"=== sample {window.sample}{when}: {sources}{more} ===\n{body}\n\n"

    def numbered_lines(self, text: bool, tokens: bool, all_tokens: bool) -> Iterator[str]:
        """As BigScience's sample_idxs_to_text.py prints them."""
        vocabulary = self._run.text.require_vocabulary() if text else None
        for window, _ in self._windows():
            if tokens:
                ids = list(map(str, window.tokens.tolist()))
                if not all_tokens and len(ids) > 2 * _ENDS_SHOWN:
                    ids[_ENDS_SHOWN:-_ENDS_SHOWN] = ["..."]
                yield f"{window.sample} [{', '.join(ids)}]\n"
            if vocabulary:
                yield f"{window.sample} {vocabulary.decode(window.tokens)}\n"

    def jsonl(self, ascii_only: bool = False) -> Iterator[str]:
        vocabulary = self._run.text.vocabulary
        for window, iteration in self._windows():
            record = {
                "sample": window.sample,
                "iteration": iteration,
                "tokens": window.tokens.tolist(),
                "text": vocabulary.decode(window.tokens) if vocabulary else None,
                "documents": list(map(_span_json, window.documents)),
            }
            if window.labels is not None:
                record["labels"] = window.labels.tolist()
            line = json.dumps(record, ensure_ascii=ascii_only)
            yield _LINE_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", line) + "\n"

    def npy(self) -> Iterator[bytes | memoryview]:
        width = None
        for windows, _ in self._chunks(with_iterations=False):
            if width is None:
                yield self._npy_header(width := int(windows.bounds[1]))
            if (np.diff(windows.bounds) != width).any():
                raise DataError(
                    "An array needs windows of one length, and these differ: use --format jsonl"
                )
            yield windows.tokens.data
        if width is None:
            yield self._npy_header(self.selection.stream.window_length or 0)

    def indexed(self, prefix: Path, force: bool) -> None:
        stream = self.selection.stream
        output.check_outputs(output.corpus_outputs(prefix), guard.files_of(self._run), force)
        chunks = ((windows.tokens, np.diff(windows.bounds)) for windows, _ in self._chunks(False))
        write_corpus(prefix, stream.dtype.newbyteorder("<"), self.selection.count, chunks)

    def save(self, name: str, pieces: Iterable[str | bytes | memoryview], force: bool) -> None:
        path = Path(os.path.expanduser(name))
        encoded = (p.encode(errors="surrogateescape") if isinstance(p, str) else p for p in pieces)
        special = path.exists() and not (path.is_file() or path.is_dir())
        if special or str(path).startswith(("/dev/std", "/dev/fd/")):
            with path.open("ab") as pipe:
                pipe.writelines(encoded)
            return
        guard.check_export(self._run, path, force)
        real = Path(os.path.realpath(path))
        with output.staged([real], durable=False) as (temporary,), temporary.open("wb") as file:
            file.writelines(encoded)

    def write(self, path: str, form: str, force: bool) -> None:
        if form == "indexed":
            self.indexed(output.new_prefix_of(path), force)
        else:
            pieces = {"text": self.text, "jsonl": self.jsonl, "npy": self.npy}[form]
            self.save(path, pieces(), force)

    def _npy_header(self, width: int) -> bytes:
        header, dtype = io.BytesIO(), self.selection.stream.dtype
        shape = {"descr": dtype.str, "fortran_order": False, "shape": (self.selection.count, width)}
        np.lib.format.write_array_header_1_0(header, shape)
        return header.getvalue()

    def _replaced_pad_id(self) -> int | None:
        plan = self._run.plan  # An array of ids should not wait for a tokenizer without need.
        return (
            self._run.text.replaced_pad_id
            if may_replace_pad(plan.config, plan.tokenizers)
            else None
        )

    def _chunks(self, with_iterations: bool = True) -> Iterator[tuple[Windows, Ints]]:
        done, reads = 0, self.selection.reads(with_iterations)
        pad_id = self._replaced_pad_id()
        for windows, iterations in self.selection.stream.read_in_chunks(reads):
            if pad_id is not None and (windows.tokens == pad_id).any():
                note(
                    f"These windows hold the pad id {pad_id}, and are given as stored. The trainer "
                    "feeds 0 in its place, and leaves it out of the loss"
                )
                pad_id = None
            yield windows, iterations
            report("Writing the windows", done := done + len(windows), self.selection.count)

    def _windows(self) -> Iterator[tuple[Window, int | None]]:
        for windows, iterations in self._chunks():
            for window, iteration in zip(windows, iterations.tolist(), strict=True):
                yield window, None if iteration == NEVER else iteration
