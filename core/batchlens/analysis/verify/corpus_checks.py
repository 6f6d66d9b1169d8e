"""The checks of one corpus. A new one is a function, and a name in a list below."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from batchlens.analysis.verify.duplicates import Duplicates
from batchlens.analysis.verify.findings import AGAIN, REPAIR, Finding
from batchlens.analysis.verify.token_scan import TokenScan
from batchlens.common.arrays import Array
from batchlens.common.phrases import counted, listed, percent
from batchlens.corpus.reader import Corpus, size_mismatch
from batchlens.corpus.repair import document_ends_are_lost, fault_in_lengths
from batchlens.corpus.shards import Shards
from batchlens.corpus.survey import Survey, Tally

_LONGER_THAN_A_DOCUMENT = 200  # Sentences in a row.
_MOST_IDS_GUESSED_NARROW = 2**16


@dataclass
class CheckedCorpus:
    """A corpus, what the run assumes about it, and what was found in it."""

    corpus: Corpus
    survey: Survey
    seq_length: int | None
    vocabulary_size: int | None
    eod_id: int | None = None
    eod_inferred: bool = False
    likely_eod: int | None = None
    """What the data suggests, whatever the run assumes."""
    preshuffled: bool = False
    scan: TokenScan | None = None
    """None where the index is too damaged to find the documents."""
    duplicates: Duplicates = field(default_factory=Duplicates)
    bos_id: int | None = None
    """None unless the corpus uses one."""
    bos_inferred: bool = False
    table_is_checked: bool = False
    """Whether the trainer asserts that the document table ends at the last sequence."""
    dtype_is_guessed: bool = False
    """Whether the trainer takes the dtype from the vocabulary's size, and not from the index."""

    @property
    def is_sampled(self) -> bool:
        return bool(self.scan and self.scan.tokens < self.survey.tokens)

    @property
    def ended_share(self) -> float | None:
        """Of the documents read, those that end in an EOD."""
        if not (self.scan and self.scan.documents) or self.eod_id is None or self.preshuffled:
            return None
        return 1 - self.scan.unended.count / self.scan.documents

    @cached_property
    def cut_share(self) -> float | None:
        """Of the documents, those that packing is expected to cut."""
        if not (window := self._packed_length):
            return None
        lengths, counts = self._lengths
        return float(np.average(np.clip((lengths - 2) / window, 0, 1), weights=counts))

    @cached_property
    def cross_document_share(self) -> float | None:
        """Of the pairs of an input and one that it attends to, those expected in two documents."""
        if not (window := self._packed_length):
            return None
        lengths, counts = self._lengths
        # A window has window − d pairs at distance d, and a document length − d. Summed over d:
        n = np.minimum(lengths, window)
        within = n * window * lengths - (window + lengths) * n * (n - 1) / 2
        within += (n - 1) * n * (2 * n - 1) / 6
        return float(1 - within @ counts / (lengths @ counts * window * (window + 1) / 2))

    @property
    def _packed_length(self) -> int | None:
        return self.seq_length if self.survey.tokens > 0 and not self.preshuffled else None

    @property
    def _lengths(self) -> Array:
        return np.maximum(0, np.array(list(self.survey.lengths.items()), np.float64).T)

    @cached_property
    def index_remedy(self) -> str:
        """What to do about a damaged index: `repair` only if that would accept the corpus."""
        data = self.corpus.data
        if isinstance(data, Shards) and data.missing:
            return "Download the missing shards, then verify again."
        if fault := fault_in_lengths(self.corpus, self.survey):
            return f"The index cannot be rebuilt: {fault.rstrip('.')}. {AGAIN}"
        needs_a_table = self.survey.table_is_zero and self.table_is_checked
        if needs_a_table or document_ends_are_lost(self.corpus, self.survey):
            return (
                "If the corpus was split into sentences, preprocess it again. If not: "
                "batchlens repair PREFIX --output-prefix NEW --one-document-per-sequence"
            )
        return REPAIR

    def index_finding(self, code: str, what: str, tally: Tally | None = None) -> Finding:
        return replace(self.finding(code, what, tally), remedy=self.index_remedy)

    def finding(self, code: str, what: str, tally: Tally | None = None) -> Finding:
        prefix = self.corpus.prefix
        if tally is None:
            return Finding(code, f"{prefix}: {what}", prefix)
        noun = "documents" if len(tally.first) > 1 else "document"
        where = f" (first in {noun} {listed(map(str, tally.first))})"
        return Finding(code, f"{prefix}: {what}{where}", prefix, tuple(tally.first), tally.count)

    @property
    def eod_phrase(self) -> str:
        return f"EOD (id {self.eod_id}{', inferred' if self.eod_inferred else ''})"


Check = Callable[[CheckedCorpus], Iterator[Finding]]


def _sizes(s: CheckedCorpus) -> Iterator[Finding]:
    index, data = s.corpus.index, s.corpus.data
    if index.file.size != index.table.end and not index.modes:
        yield s.finding(
            "size-mismatch",
            f"the index has {index.file.size:,} bytes, and its header accounts for "
            f"{index.table.end:,}",
        )
    needed = s.survey.tokens * s.corpus.dtype.itemsize
    if isinstance(data, Shards) and data.missing:
        names = listed((path.name for path in data.missing), 3)
        yield s.finding(
            "missing-shard",
            f"{len(data.missing)} of {len(data.paths)} shards are missing or only Git LFS "
            f"pointers: {names}",
        )
    elif s.corpus.bytes_on_disk != needed and not s.survey.negative:
        yield Finding("size-mismatch", str(size_mismatch(s.corpus, needed)), s.corpus.prefix)
        return
    if isinstance(data, Shards):
        for number, file in data.files.items():
            if file.size != (expected := data.expected_size(number)):
                what = f"{file.path.name} has {file.size:,} bytes, not {expected:,}"
                yield s.finding("size-mismatch", what)


def _lengths_and_offsets(s: CheckedCorpus) -> Iterator[Finding]:
    found = s.survey
    if found.negative:
        what = f"{counted(found.negative.count, 'length')} below 0"
        yield s.finding("bad-lengths", what, found.negative)
    elif found.misplaced:
        cause = ": they overflowed 32 bits" if found.overflowed else ""
        what = (
            f"{found.misplaced.count:,} of {len(s.corpus):,} offsets are not the sum of the "
            f"lengths before them{cause}"
        )
        yield s.index_finding("bad-offsets", what, found.misplaced)
    if not len(s.corpus):
        yield s.finding("empty-document", "the corpus holds no document at all")
    if found.empty:
        what = f"{found.empty.count:,} of {len(s.corpus):,} documents are empty"
        yield s.finding("empty-document", what, found.empty)


def _document_table(s: CheckedCorpus) -> Iterator[Finding]:
    if s.survey.table_fault:
        yield s.index_finding("bad-document-index", f"the document table {s.survey.table_fault}")
    elif s.survey.table_is_zero and s.table_is_checked:
        what = "the document table is just a zero, so this trainer fails an assertion on opening it"
        yield s.index_finding("bad-document-index", what)
    elif s.survey.table_is_zero and s.survey.uniform_length is None and not s.preshuffled:
        yield s.index_finding(
            "no-document-index", "the document table is just a zero, as some merge tools leave it"
        )


def _window_lengths(s: CheckedCorpus) -> Iterator[Finding]:
    if not s.preshuffled or not s.survey.lengths:
        return
    usual = s.survey.lengths.most_common(1)[0][0]
    wanted = s.seq_length + 1 if s.seq_length else usual
    if s.survey.uniform_length != wanted:
        wrong = Tally()
        for start, lengths in s.corpus.index.lengths.chunks("Finding the odd windows"):
            wrong.add(start + np.flatnonzero(lengths != wanted))
        count = wrong.count
        others = listed(map(str, sorted(s.survey.lengths.keys() - {wanted})), 3)
        yield s.finding(
            "window-length",
            f"{count:,} of {len(s.corpus):,} windows have {others} tokens, not {wanted}",
            wrong,
        )
    elif not s.seq_length and (usual < 2 or (usual - 1).bit_count() != 1):
        yield s.finding(
            "odd-window-length",
            f"every window has {usual} tokens, which is not a power of two plus one",
        )


def _ids(s: CheckedCorpus) -> Iterator[Finding]:
    if s.vocabulary_size and s.vocabulary_size > np.iinfo(s.corpus.dtype).max + 1:
        yield s.finding(
            "narrow-dtype",
            f"{s.corpus.dtype} cannot hold a vocabulary of {s.vocabulary_size:,} ids",
        )
    if s.scan and s.scan.strange:
        size = s.vocabulary_size
        bounds = f"outside the vocabulary of {size:,}" if size else "negative"
        what = (
            f"{s.scan.strange.count:,} of the tokens read are {bounds}, such as "
            f"{listed(map(str, s.scan.strange_ids.first), 3)}"
        )
        yield s.finding("id-out-of-range", what, s.scan.strange)


def _guessed_dtype(s: CheckedCorpus) -> Iterator[Finding]:
    if s.dtype_is_guessed and s.vocabulary_size:
        guess = "uint16" if s.vocabulary_size <= _MOST_IDS_GUESSED_NARROW else "int32"
        if s.corpus.dtype.name != guess:
            yield s.finding(
                "dtype-mismatch",
                f"it holds {s.corpus.dtype}, but with --per-dataset-sequences-path and "
                f"{s.vocabulary_size:,} ids the trainer reads it as {guess}",
            )


def _bos(s: CheckedCorpus) -> Iterator[Finding]:
    if not (scan := s.scan) or scan.labels:
        return
    bos = f"BOS (id {s.bos_id}{', inferred' if s.bos_inferred else ''})"
    # With no table, a sequence that lacks a BOS may be a sentence, and not a document.
    if scan.without_bos and not (s.survey.table_fault or s.survey.table_is_zero):
        some = _share_of_documents(scan.without_bos, scan.begun)
        yield s.finding("missing-bos", f"{some} do not begin with {bos}", scan.without_bos)
    if scan.doubled_bos:
        some = _share_of_documents(scan.doubled_bos, scan.begun)
        yield s.finding("doubled-bos", f"{some} begin with {bos} twice", scan.doubled_bos)


def _duplicate_documents(s: CheckedCorpus) -> Iterator[Finding]:
    # Labels repeat wherever they are masked, and windows are not documents.
    if s.scan and s.duplicates.copies and not (s.scan.labels or s.preshuffled):
        copies, compared = s.duplicates.copies, s.duplicates.compared
        what = f"{_share_of_documents(copies, compared, 'compared')} are copies of an earlier one"
        if s.scan.tokens < s.survey.tokens:
            sample = percent(s.scan.tokens, s.survey.tokens)
            what += f", within a sample of {sample} of the tokens; --full compares all"
        yield s.finding("duplicate-documents", what, copies)


def _share_of_documents(some: Tally, total: int, verb: str = "read") -> str:
    return f"{some.count:,} of {total:,} documents {verb} ({percent(some.count, total)})"


def _eod_in_windows(s: CheckedCorpus) -> Iterator[Finding]:
    if s.scan and s.preshuffled and s.eod_id is not None and s.scan.tokens and not s.scan.eods:
        yield s.finding(
            "missing-eod", f"no {s.eod_phrase} occurs in the {s.scan.tokens:,} tokens read"
        )


def _eod_in_documents(s: CheckedCorpus) -> Iterator[Finding]:
    scan = s.scan
    if not scan or s.preshuffled or scan.labels:  # A label corpus masks its EODs with the rest.
        return
    # With no table, a sequence that lacks an EOD may be a sentence, and not a document.
    tabled = not (s.survey.table_fault or s.survey.table_is_zero)
    too_long = scan.longest_unended >= min(_LONGER_THAN_A_DOCUMENT, scan.documents)
    bos = None
    if scan.unended and (tabled or too_long):
        bos = _bos_instead(scan)
        yield s.finding("missing-eod", _lack_of_eod(s, scan, bos), scan.unended)
    if scan.doubled:
        what = f"{s.eod_phrase} follows itself {counted(scan.doubled.count, 'time')}"
        yield s.finding("doubled-eod", what, scan.doubled)
    if scan.inner and bos != s.eod_id:
        what = f"{s.eod_phrase} occurs inside a document {counted(scan.inner.count, 'time')}"
        yield s.finding("inner-eod", what, scan.inner)


def _bos_instead(scan: TokenScan) -> int | None:
    """The id that opens nearly all documents, if most of them lack an EOD."""
    for opener, opened in scan.first_tokens.most_common(1):
        if scan.unended.count > scan.documents / 2 and opened >= 0.95 * scan.documents > 1:
            return opener
    return None


def _lack_of_eod(s: CheckedCorpus, scan: TokenScan, bos: int | None) -> str:
    unended, read = scan.unended, scan.documents
    if s.eod_id is None:
        what = (
            f"no id ends the {read:,} documents read as an EOD would (inferred: give --eod-id or "
            "--tokenizer to be sure)"
        )
    else:
        what = f"{_share_of_documents(unended, read)} do not end in {s.eod_phrase}"
    if s.likely_eod not in (None, s.eod_id) and unended.count == read:
        return f"{what}; id {s.likely_eod} ends them, so check the tokenizer and --eod-id"
    if bos is not None:
        return f"{what}; they start with id {bos}, which may be a BOS used instead"
    stretch = (unended.last - unended.first[0] + 1) / len(s.corpus)
    if 1 < unended.count < read and unended.count / read > 0.8 * stretch:
        which = f"documents {unended.first[0]:,} to {unended.last:,}"
        return f"{what}; they are {which}, as after merging two preprocessing runs"
    return what


def differing_eods(corpora: list[CheckedCorpus]) -> Iterator[Finding]:
    """One run has one tokenizer, so the ids inferred for its corpora must agree."""
    inferred = [s for s in corpora if s.eod_inferred and s.eod_id is not None]
    largest = max(inferred, key=lambda checked: checked.survey.tokens, default=None)
    for s in inferred:
        if largest and s.eod_id != largest.eod_id:
            yield s.finding(
                "missing-eod",
                f"its documents end in id {s.eod_id}, and those of {largest.corpus.name} in id "
                f"{largest.eod_id} (both inferred), as if two tokenizers made them",
            )


CHECKS: tuple[Check, ...] = (
    _sizes,
    _lengths_and_offsets,
    _document_table,
    _window_lengths,
    _ids,
    _guessed_dtype,
    _eod_in_windows,
    _eod_in_documents,
    _bos,
    _duplicate_documents,
)
