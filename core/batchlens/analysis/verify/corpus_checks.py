"""What is known of one corpus, and the checks of its index. A new one is listed in CHECKS."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from batchlens.analysis.verify.duplicates import Duplicates
from batchlens.analysis.verify.token_scan import TokenScan
from batchlens.common.arrays import Array
from batchlens.corpus.protocol import Corpus
from batchlens.corpus.reader import IndexedCorpus, size_mismatch
from batchlens.corpus.repair import document_ends_are_lost, fault_in_lengths
from batchlens.corpus.shards import Shards
from batchlens.corpus.survey import Survey, Tally
from batchlens.findings import corpus_faults as faults
from batchlens.findings.codes import REPAIR
from batchlens.findings.finding import Finding, relayed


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
    def indexed(self) -> IndexedCorpus:
        """The corpus, for the checks of an index."""
        assert isinstance(self.corpus, IndexedCorpus)
        return self.corpus

    @property
    def documents(self) -> int:
        """With no index, this is estimated from the EODs in what was read."""
        count = self.corpus.document_count
        if count is None and self.scan and self.scan.tokens:
            return round(self.scan.eods * self.survey.tokens / self.scan.tokens)
        return count or 0

    @property
    def is_sampled(self) -> bool:
        return bool(self.scan and self.scan.tokens < self.survey.tokens)

    @property
    def ended_share(self) -> float | None:
        """Of the documents read, those that end in an EOD."""
        if not (self.scan and self.scan.documents) or self.eod_id is None or self.preshuffled:
            return None
        if self.corpus.document_count is None:  # Only an EOD ends its documents.
            return None
        return 1 - self.scan.unended.count / self.scan.documents

    @cached_property
    def cut_share(self) -> float | None:
        """Of the documents, those that packing is expected to cut."""
        window = self._packed_length
        if not window:
            return None
        lengths, counts = self._lengths
        return float(np.average(np.clip((lengths - 2) / window, 0, 1), weights=counts))

    @cached_property
    def cross_document_share(self) -> float | None:
        """Of the pairs of an input and one that it attends to, those expected in two documents."""
        window = self._packed_length
        if not window:
            return None
        lengths, counts = self._lengths
        # A window has window − d pairs at distance d, and a document length − d. Summed over d:
        n = np.minimum(lengths, window)
        within = n * window * lengths - (window + lengths) * n * (n - 1) / 2
        within += (n - 1) * n * (2 * n - 1) / 6
        return float(1 - within @ counts / (lengths @ counts * window * (window + 1) / 2))

    @property
    def _packed_length(self) -> int | None:
        if self.survey.tokens > 0 and not self.preshuffled:
            return self.seq_length
        return None

    @property
    def _lengths(self) -> Array:
        return np.maximum(0, np.array(list(self.survey.lengths.items()), np.float64).T)

    @cached_property
    def index_remedy(self) -> str:
        """What to do about a damaged index: `repair` only if that would accept the corpus."""
        data = self.corpus.data
        if isinstance(data, Shards) and data.missing:
            return faults.GET_SHARDS
        fault = fault_in_lengths(self.indexed, self.survey)
        if fault:
            return faults.beyond_repair(fault)
        needs_a_table = self.survey.table_is_zero and self.table_is_checked
        if needs_a_table or document_ends_are_lost(self.indexed, self.survey):
            return faults.REPAIR_WITH_NEW_TABLE
        return REPAIR

    def index_finding(self, fault: Finding, examples: Tally | None = None) -> Finding:
        return replace(self.finding(fault, examples), remedy=self.index_remedy)

    def finding(self, fault: Finding, examples: Tally | None = None) -> Finding:
        return fault.found_in(self.corpus.prefix, examples)

    @property
    def eod(self) -> faults.Marker:
        return faults.Marker("EOD", self.eod_id, self.eod_inferred)


Check = Callable[[CheckedCorpus], Iterator[Finding]]


def _sizes(checked: CheckedCorpus) -> Iterator[Finding]:
    index, data = checked.indexed.index, checked.corpus.data
    if index.file.size != index.table.end and not index.modes:
        yield checked.finding(faults.index_size(index.file.size, index.table.end))
    needed = checked.survey.tokens * checked.corpus.dtype.itemsize
    if isinstance(data, Shards) and data.missing:
        names = [path.name for path in data.missing]
        yield checked.finding(faults.missing_shards(names, len(data.paths)))
    elif checked.corpus.bytes_on_disk != needed and not checked.survey.negative:
        damage = size_mismatch(checked.indexed, needed)
        yield relayed(damage.code, damage).about(checked.corpus.prefix)
        return
    if isinstance(data, Shards):
        for number, file in data.files.items():
            expected = data.expected_size(number)
            if file.size != expected:
                yield checked.finding(faults.shard_size(file.path.name, file.size, expected))


def _lengths_and_offsets(checked: CheckedCorpus) -> Iterator[Finding]:
    found, total = checked.survey, len(checked.corpus)
    if found.negative:
        yield checked.finding(faults.negative_lengths(found.negative.count), found.negative)
    elif found.misplaced:
        fault = faults.misplaced_offsets(found.misplaced.count, total, found.overflowed)
        yield checked.index_finding(fault, found.misplaced)
    if not total:
        yield checked.finding(faults.no_documents())
    if found.empty:
        yield checked.finding(faults.empty_documents(found.empty.count, total), found.empty)


def _document_table(checked: CheckedCorpus) -> Iterator[Finding]:
    found = checked.survey
    if found.table_fault:
        yield checked.index_finding(faults.damaged_table(found.table_fault))
    elif found.table_is_zero and checked.table_is_checked:
        yield checked.index_finding(faults.required_table_is_zero())
    elif found.table_is_zero and found.uniform_length is None and not checked.preshuffled:
        yield checked.index_finding(faults.table_is_zero())


def is_odd_window_length(length: int) -> bool:
    return length < 2 or (length - 1).bit_count() != 1


def _window_lengths(checked: CheckedCorpus) -> Iterator[Finding]:
    if not checked.preshuffled or not checked.survey.lengths:
        return
    usual = checked.survey.lengths.most_common(1)[0][0]
    wanted = checked.seq_length + 1 if checked.seq_length else usual
    if checked.survey.uniform_length != wanted:
        wrong = Tally()
        for start, lengths in checked.indexed.index.lengths.chunks("Finding the odd windows"):
            wrong.add(start + np.flatnonzero(lengths != wanted))
        others = sorted(checked.survey.lengths.keys() - {wanted})
        fault = faults.other_window_lengths(wrong.count, len(checked.corpus), others, wanted)
        yield checked.finding(fault, wrong)
    elif not checked.seq_length and is_odd_window_length(usual):
        yield checked.finding(faults.odd_window_length(usual))


CHECKS: tuple[Check, ...] = (_sizes, _lengths_and_offsets, _document_table, _window_lengths)
