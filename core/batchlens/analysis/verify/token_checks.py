"""The checks of one corpus's tokens. A new one is a function, and a name in CHECKS."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from batchlens.analysis.verify.corpus_checks import Check, CheckedCorpus
from batchlens.analysis.verify.token_scan import TokenScan
from batchlens.findings import corpus_faults as faults
from batchlens.findings.finding import Finding

_LONGER_THAN_A_DOCUMENT = 200  # Sentences in a row.
_MOST_IDS_GUESSED_NARROW = 2**16


def _ids(checked: CheckedCorpus) -> Iterator[Finding]:
    size, dtype, scan = checked.vocabulary_size, checked.corpus.dtype, checked.scan
    if size and size > np.iinfo(dtype).max + 1:
        yield checked.finding(faults.narrow_dtype(dtype.name, size))
    if scan and scan.strange:
        fault = faults.strange_ids(scan.strange.count, scan.strange_ids.first, size)
        yield checked.finding(fault, scan.strange)


def _guessed_dtype(checked: CheckedCorpus) -> Iterator[Finding]:
    size, stored = checked.vocabulary_size, checked.corpus.dtype.name
    if checked.dtype_is_guessed and size:
        guess = "uint16" if size <= _MOST_IDS_GUESSED_NARROW else "int32"
        if stored != guess:
            yield checked.finding(faults.misread_dtype(stored, guess, size))


def _bos(checked: CheckedCorpus) -> Iterator[Finding]:
    scan = checked.scan
    if not scan or scan.labels:
        return
    bos = faults.Marker("BOS", checked.bos_id, checked.bos_inferred)
    # With no table, a sequence that lacks a BOS may be a sentence, and not a document.
    if scan.without_bos and checked.survey.has_table:
        fault = faults.missing_bos(scan.without_bos.count, scan.begun, bos)
        yield checked.finding(fault, scan.without_bos)
    if scan.doubled_bos:
        fault = faults.doubled_bos(scan.doubled_bos.count, scan.begun, bos)
        yield checked.finding(fault, scan.doubled_bos)


def _duplicate_documents(checked: CheckedCorpus) -> Iterator[Finding]:
    scan, copies = checked.scan, checked.duplicates.copies
    # Labels repeat wherever they are masked, and windows are not documents.
    if not scan or scan.labels or checked.preshuffled:
        return
    if copies:
        compared = checked.duplicates.compared
        fault = faults.copies(copies.count, compared, scan.tokens, checked.survey.tokens)
        yield checked.finding(fault, copies)


def _eod_in_windows(checked: CheckedCorpus) -> Iterator[Finding]:
    scan = checked.scan
    if not (scan and checked.preshuffled) or checked.eod_id is None:
        return
    if scan.tokens and not scan.eods:
        yield checked.finding(faults.no_eod(checked.eod, scan.tokens))


def _eod_in_documents(checked: CheckedCorpus) -> Iterator[Finding]:
    scan = checked.scan
    # A label corpus masks its EODs with the rest.
    if not scan or checked.preshuffled or scan.labels:
        return
    # With no table, a sequence that lacks an EOD may be a sentence, and not a document.
    too_long = scan.longest_unended >= min(_LONGER_THAN_A_DOCUMENT, scan.documents)
    bos = None
    if scan.unended and (checked.survey.has_table or too_long):
        bos = _bos_instead(scan)
        yield checked.finding(_lack_of_eod(checked, scan, bos), scan.unended)
    if scan.doubled:
        yield checked.finding(faults.doubled_eod(checked.eod, scan.doubled.count), scan.doubled)
    if scan.inner and bos != checked.eod_id:
        yield checked.finding(faults.inner_eod(checked.eod, scan.inner.count), scan.inner)


def _bos_instead(scan: TokenScan) -> int | None:
    """Return the id that opens nearly all documents, if most of them lack an EOD."""
    for opener, opened in scan.first_tokens.most_common(1):
        if scan.unended.count > scan.documents / 2 and opened >= 0.95 * scan.documents > 1:
            return opener
    return None


def _lack_of_eod(checked: CheckedCorpus, scan: TokenScan, bos: int | None) -> Finding:
    unended, read = scan.unended, scan.documents
    lack = partial(faults.unended_documents, unended.count, read, checked.eod)
    if checked.likely_eod not in (None, checked.eod_id) and unended.count == read:
        return lack(last_id=checked.likely_eod)
    if bos is not None:
        return lack(first_id=bos)
    stretch = range(unended.first[0], unended.last + 1)
    fills_it = unended.count / read > 0.8 * len(stretch) / len(checked.corpus)
    if 1 < unended.count < read and fills_it:
        return lack(stretch=stretch)
    return lack()


def differing_eods(corpora: list[CheckedCorpus]) -> Iterator[Finding]:
    """Yield the corpora whose inferred EOD is not the largest one's: a run has one tokenizer."""
    inferred = [each for each in corpora if each.eod_inferred and each.eod_id is not None]
    largest = max(inferred, key=lambda checked: checked.survey.tokens, default=None)
    for checked in inferred:
        if largest and checked.eod_id != largest.eod_id:
            fault = faults.other_eod(checked.eod_id, largest.corpus.name, largest.eod_id)
            yield checked.finding(fault)


CHECKS: tuple[Check, ...] = (
    _ids,
    _guessed_dtype,
    _eod_in_windows,
    _eod_in_documents,
    _bos,
    _duplicate_documents,
)
