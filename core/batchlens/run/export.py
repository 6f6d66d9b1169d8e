"""Windows as text, JSON Lines, a `.npy` array or a preshuffled corpus, written as they are read."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from batchlens.common.arrays import Array, ints
from batchlens.common.phrases import counted
from batchlens.common.progress import note, report
from batchlens.config.settings import SEQ_LENGTH
from batchlens.corpus import output
from batchlens.corpus.paths import names_of
from batchlens.corpus.writer import write_corpus
from batchlens.errors import DataError, MissingSetting, SettingError
from batchlens.run import guard
from batchlens.run.fetch_cost import cost_of_windows
from batchlens.run.masks import MaskRules
from batchlens.run.run import Run
from batchlens.run.selection import Selection
from batchlens.run.stream import NEVER, Reads
from batchlens.run.window import TOKENS_AT_ONCE, Span, Window, Windows
from batchlens.storage.allowance import announce
from batchlens.text.padding import may_replace_pad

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
_WINDOWS_AT_ONCE = 1024


def format_of(path: str) -> str:
    return _FORMAT_BY_SUFFIX.get(Path(path).suffix, "text")


def _source(names: Mapping[Path, str], span: Span) -> str:
    if span.document is None:
        return f"{span.length} of padding"
    tokens = f"{span.offset}:{span.offset + span.length}"
    return f"{names.get(span.corpus.prefix, span.corpus.name)} document {span.document} [{tokens}]"


def _span_json(span: Span) -> dict[str, object]:
    return {
        "corpus": str(span.corpus.prefix),
        "document": span.document,
        "offset": span.offset,
        "length": span.length,
    }


def _ids(stretches: Iterable[Array], separator: str = ", ") -> Iterator[str]:
    for number, ids in enumerate(stretches):
        yield (separator if number else "") + separator.join(map(str, ids.tolist()))


def _ends(stretches: Iterable[Array]) -> str:
    """Return the ids, with dots in place of all but the first and last few."""
    kept: list[int | str] = []
    for ids in stretches:
        kept += ids[: 2 * _ENDS_SHOWN].tolist() + ids[2 * _ENDS_SHOWN :][-_ENDS_SHOWN:].tolist()
        if len(kept) > 2 * _ENDS_SHOWN:
            kept[_ENDS_SHOWN:-_ENDS_SHOWN] = ["..."]
    return ", ".join(map(str, kept))


def _json(value: object, ascii_only: bool) -> str:
    text = json.dumps(value, ensure_ascii=ascii_only)
    return _LINE_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


@dataclass(frozen=True)
class Export:
    selections: list[Selection]
    with_masks: bool = False
    """Whether JSON Lines also give what the trainer makes of each window."""

    def __post_init__(self) -> None:
        if self.with_masks:
            self._check_masks()
        costs = (cost_of_windows(each.stream, each.count) for each in self.selections)
        announce(f"Reading {counted(self.count, 'window')}", costs)

    @property
    def count(self) -> int:
        return sum(selection.count for selection in self.selections)

    @property
    def _run(self) -> Run:
        return self.selections[0].segment.run

    @property
    def _dtype(self) -> np.dtype[Any]:
        return np.result_type(*(piece.stream.dtype for piece in self.selections))

    def text(self) -> Iterator[str]:
        vocabulary = self._run.text.vocabulary
        names = names_of(self._run.prefixes)
        for windows, place, (iteration, _, _) in self._windows():
            documents = windows.documents(place)
            tokens = windows.token_stretches(place)
            sources = ", ".join(_source(names, span) for span in documents[:4])
            more = f" and {len(documents) - 4} more" if documents[4:] else ""
            when = "" if iteration is None else f", iteration {iteration}{self._step(iteration)}"
            masked = ", masked by the instance filter" if windows.is_masked(place) else ""
            yield f"=== sample {windows.samples[place]}{when}{masked}: {sources}{more} ===\n"
            yield from vocabulary.decode_in_turn(tokens) if vocabulary else _ids(tokens, " ")
            yield "\n\n"

    def _step(self, iteration: int) -> str:
        step = self._run.plan.logged_step(iteration)
        if step is None:
            return ""
        return f" ({self._run.plan.step_name} {step})"

    def numbered_lines(self, text: bool, tokens: bool, all_tokens: bool) -> Iterator[str]:
        """Yield the windows as BigScience's sample_idxs_to_text.py prints them."""
        vocabulary = self._run.text.require_vocabulary() if text else None
        for windows, place, _ in self._windows():
            if tokens:
                ids = windows.token_stretches(place)
                yield f"{windows.samples[place]} ["
                yield from _ids(ids) if all_tokens else [_ends(ids)]
                yield "]\n"
            if vocabulary:
                yield f"{windows.samples[place]} "
                yield from vocabulary.decode_in_turn(windows.token_stretches(place))
                yield "\n"

    def jsonl(self, ascii_only: bool = False) -> Iterator[str]:
        """Yield the records in fragments, since one record may be larger than memory."""
        vocabulary = self._run.text.vocabulary
        for windows, place, (iteration, micro_step, rank) in self._windows():
            yield f'{{"sample": {windows.samples[place]}, "iteration": {json.dumps(iteration)}'
            yield f', "dp_rank": {json.dumps(rank)}, "micro_step": {json.dumps(micro_step)}'
            yield ', "tokens": ['
            yield from _ids(windows.token_stretches(place))
            if vocabulary:
                yield '], "text": "'
                for text in vocabulary.decode_in_turn(windows.token_stretches(place)):
                    yield _json(text, ascii_only)[1:-1]
                yield '"'
            else:
                yield '], "text": null'
            documents = list(map(_span_json, windows.documents(place)))
            yield f', "documents": {_json(documents, ascii_only)}'
            masked = windows.is_masked(place)
            if masked is not None:
                yield f', "masked": {json.dumps(masked)}'
            if windows.has_labels(place):
                yield ', "labels": ['
                yield from _ids(windows.label_stretches(place))
                yield "]"
            if self.with_masks:
                yield self._masks_json(windows[place], iteration)
            yield "}\n"

    def _masks_json(self, window: Window, iteration: int | None) -> str:
        segment = self.selections[0].segment
        if iteration is not None:  # A restart may have changed the sequence length.
            segment = self._run.segment_at(iteration)
        masks = MaskRules.of(segment, iteration).masks(window, segment.config.known(SEQ_LENGTH))
        fields = {
            "loss_mask": masks.loss.astype(int).tolist(),
            "position_ids": masks.position_ids.tolist(),
            "attention_cuts": masks.attention_cuts.tolist(),
        }
        return f", {json.dumps(fields)[1:-1]}"

    def _check_masks(self) -> None:
        run = self._run
        seq_length = run.config.known(SEQ_LENGTH)
        if not (run.plan.is_training_run or seq_length):
            raise SettingError("--masks needs a run's windows, and these are stored documents")
        jobs = [job for piece in self.selections for job in piece.segment.jobs]
        for job in jobs:
            if MaskRules.of(run.segment, job.resumed_after + 1).lacks_eod:
                raise MissingSetting("These masks depend on the EOD: give --eod-id or --tokenizer")
        if run.text.failure and may_replace_pad(run.plan.config, run.plan.tokenizers):
            note("No tokenizer found, so the loss mask assumes that these windows hold no pad id")

    def npy(self) -> Iterator[bytes | memoryview]:
        width = None
        for windows, _ in self._chunks(self._dtype, with_iterations=False):
            if width is None:
                width = int(windows.bounds[1])
                yield self._npy_header(width)
            if (np.diff(windows.bounds) != width).any():
                raise DataError(
                    "An array needs windows of one length, and these differ: use --format jsonl"
                )
            yield from (tokens.data for tokens in windows.token_stretches())
        if width is None:
            yield self._npy_header(self.selections[0].stream.window_length or 0)

    def indexed(self, prefix: Path, force: bool) -> None:
        dtype = self._dtype
        output.check_outputs(output.corpus_outputs(prefix), guard.files_of(self._run), force)
        chunks = (
            (tokens, ints() if number else np.diff(windows.bounds))
            for windows, _ in self._chunks(dtype, with_iterations=False)
            for number, tokens in enumerate(windows.token_stretches())
        )
        write_corpus(prefix, dtype.newbyteorder("<"), self.count, chunks)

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
            output.keep_mode(real, temporary)  # A private file stays so while it is written.
            file.writelines(encoded)

    def write(self, path: str, form: str, force: bool) -> None:
        if form == "indexed":
            self.indexed(output.new_prefix_of(path), force)
        else:
            pieces = {"text": self.text, "jsonl": self.jsonl, "npy": self.npy}[form]
            self.save(path, pieces(), force)

    def _npy_header(self, width: int) -> bytes:
        header = io.BytesIO()
        dtype = self._dtype
        shape = {"descr": dtype.str, "fortran_order": False, "shape": (self.count, width)}
        np.lib.format.write_array_header_1_0(header, shape)
        return header.getvalue()

    def _replaced_pad_id(self) -> int | None:
        plan = self._run.plan  # An array of ids should not wait for a tokenizer without need.
        if may_replace_pad(plan.config, plan.tokenizers):
            return self._run.text.replaced_pad_id
        return None

    def _chunks(
        self, dtype: np.dtype[Any], with_iterations: bool
    ) -> Iterator[tuple[Windows, Reads]]:
        done = 0
        pad_id = self._replaced_pad_id()
        for windows, reads in self._groups(dtype, with_iterations):
            if pad_id is not None and any(pad_id in ids for ids in windows.token_stretches()):
                note(
                    f"These windows hold the pad id {pad_id}, and are given as stored. The trainer "
                    "feeds 0 in its place, and leaves it out of the loss"
                )
                pad_id = None
            yield windows, reads
            done += len(windows)
            report("Writing the windows", done, self.count)

    def _groups(
        self, dtype: np.dtype[Any], with_iterations: bool
    ) -> Iterator[tuple[Windows, Reads]]:
        for piece in self.selections:
            dataset = piece.stream.dataset
            size = max(
                1, min(_WINDOWS_AT_ONCE, TOKENS_AT_ONCE // (piece.stream.window_length or 1))
            )
            for reads in piece.reads(with_iterations):
                samples, done = reads.samples, 0
                for start in range(0, len(samples), size):
                    some = samples[start : start + size]
                    windows = Windows(some, dataset.spans(some), dataset.parts, dtype)
                    for group in windows.in_groups():
                        yield group, reads.select(slice(done, done + len(group)))
                        done += len(group)

    def _windows(self) -> Iterator[tuple[Windows, int, list[int | None]]]:
        """Yield each window, as a group and a place in it, with its iteration, step and rank."""
        # The widest type serves text, and the stream's own would open every corpus.
        for windows, reads in self._chunks(np.dtype(np.int64), with_iterations=True):
            columns = np.column_stack([reads.iterations, reads.micro_steps, reads.ranks])
            for place, figures in enumerate(columns.tolist()):
                yield windows, place, [None if figure == NEVER else figure for figure in figures]
