"""The checks of one corpus's tokens. A new one is a function, and a name in CHECKS."""

from collections.abc import Iterator

import numpy as np

from batchlens.analysis.findings import Finding
from batchlens.analysis.verify.corpus_checks import Check, CheckedCorpus
from batchlens.analysis.verify.token_scan import TokenScan
from batchlens.common.phrases import counted, listed, percent
from batchlens.corpus.survey import Tally

_LONGER_THAN_A_DOCUMENT = 200  # Sentences in a row.
_MOST_IDS_GUESSED_NARROW = 2**16


def _ids(checked: CheckedCorpus) -> Iterator[Finding]:
    if checked.vocabulary_size and checked.vocabulary_size > np.iinfo(checked.corpus.dtype).max + 1:
        yield checked.finding(
            "narrow-dtype",
            f"{checked.corpus.dtype} cannot hold a vocabulary of {checked.vocabulary_size:,} ids",
        )
    if checked.scan and checked.scan.strange:
        size = checked.vocabulary_size
        bounds = f"outside the vocabulary of {size:,}" if size else "negative"
        what = (
            f"{checked.scan.strange.count:,} of the tokens read are {bounds}, such as "
            f"{listed(map(str, checked.scan.strange_ids.first), 3)}"
        )
        yield checked.finding("id-out-of-range", what, checked.scan.strange)


def _guessed_dtype(checked: CheckedCorpus) -> Iterator[Finding]:
    if checked.dtype_is_guessed and checked.vocabulary_size:
        guess = "uint16" if checked.vocabulary_size <= _MOST_IDS_GUESSED_NARROW else "int32"
        if checked.corpus.dtype.name != guess:
            yield checked.finding(
                "dtype-mismatch",
                f"it holds {checked.corpus.dtype}, but with --per-dataset-sequences-path and "
                f"{checked.vocabulary_size:,} ids the trainer reads it as {guess}",
            )


def _bos(checked: CheckedCorpus) -> Iterator[Finding]:
    scan = checked.scan
    if not scan or scan.labels:
        return
    bos = f"BOS (id {checked.bos_id}{', inferred' if checked.bos_inferred else ''})"
    # With no table, a sequence that lacks a BOS may be a sentence, and not a document.
    if scan.without_bos and checked.survey.has_table:
        some = _share_of_documents(scan.without_bos, scan.begun)
        yield checked.finding("missing-bos", f"{some} do not begin with {bos}", scan.without_bos)
    if scan.doubled_bos:
        some = _share_of_documents(scan.doubled_bos, scan.begun)
        yield checked.finding("doubled-bos", f"{some} begin with {bos} twice", scan.doubled_bos)


def _duplicate_documents(checked: CheckedCorpus) -> Iterator[Finding]:
    # Labels repeat wherever they are masked, and windows are not documents.
    if (
        checked.scan
        and checked.duplicates.copies
        and not (checked.scan.labels or checked.preshuffled)
    ):
        copies, compared = checked.duplicates.copies, checked.duplicates.compared
        what = f"{_share_of_documents(copies, compared, 'compared')} are copies of an earlier one"
        if checked.scan.tokens < checked.survey.tokens:
            sample = percent(checked.scan.tokens, checked.survey.tokens)
            what += f", within a sample of {sample} of the tokens; --full compares all"
        yield checked.finding("duplicate-documents", what, copies)


def _share_of_documents(some: Tally, total: int, verb: str = "read") -> str:
    return f"{some.count:,} of {total:,} documents {verb} ({percent(some.count, total)})"


def _eod_in_windows(checked: CheckedCorpus) -> Iterator[Finding]:
    if (
        checked.scan
        and checked.preshuffled
        and checked.eod_id is not None
        and checked.scan.tokens
        and not checked.scan.eods
    ):
        yield checked.finding(
            "missing-eod",
            f"no {checked.eod_phrase} occurs in the {checked.scan.tokens:,} tokens read",
        )


def _eod_in_documents(checked: CheckedCorpus) -> Iterator[Finding]:
    scan = checked.scan
    if (
        not scan or checked.preshuffled or scan.labels
    ):  # A label corpus masks its EODs with the rest.
        return
    # With no table, a sequence that lacks an EOD may be a sentence, and not a document.
    too_long = scan.longest_unended >= min(_LONGER_THAN_A_DOCUMENT, scan.documents)
    bos = None
    if scan.unended and (checked.survey.has_table or too_long):
        bos = _bos_instead(scan)
        yield checked.finding("missing-eod", _lack_of_eod(checked, scan, bos), scan.unended)
    if scan.doubled:
        what = f"{checked.eod_phrase} follows itself {counted(scan.doubled.count, 'time')}"
        yield checked.finding("doubled-eod", what, scan.doubled)
    if scan.inner and bos != checked.eod_id:
        what = f"{checked.eod_phrase} occurs inside a document {counted(scan.inner.count, 'time')}"
        yield checked.finding("inner-eod", what, scan.inner)


def _bos_instead(scan: TokenScan) -> int | None:
    """Return the id that opens nearly all documents, if most of them lack an EOD."""
    for opener, opened in scan.first_tokens.most_common(1):
        if scan.unended.count > scan.documents / 2 and opened >= 0.95 * scan.documents > 1:
            return opener
    return None


def _lack_of_eod(checked: CheckedCorpus, scan: TokenScan, bos: int | None) -> str:
    unended, read = scan.unended, scan.documents
    if checked.eod_id is None:
        what = (
            f"no id ends the {read:,} documents read as an EOD would (inferred: give --eod-id or "
            "--tokenizer to be sure)"
        )
    else:
        what = f"{_share_of_documents(unended, read)} do not end in {checked.eod_phrase}"
    if checked.likely_eod not in (None, checked.eod_id) and unended.count == read:
        return f"{what}; id {checked.likely_eod} ends them, so check the tokenizer and --eod-id"
    if bos is not None:
        return f"{what}; they start with id {bos}, which may be a BOS used instead"
    stretch = (unended.last - unended.first[0] + 1) / len(checked.corpus)
    if 1 < unended.count < read and unended.count / read > 0.8 * stretch:
        which = f"documents {unended.first[0]:,} to {unended.last:,}"
        return f"{what}; they are {which}, as after merging two preprocessing runs"
    return what


def differing_eods(corpora: list[CheckedCorpus]) -> Iterator[Finding]:
    """Yield the corpora whose inferred EOD is not the largest one's: a run has one tokenizer."""
    inferred = [
        checked for checked in corpora if checked.eod_inferred and checked.eod_id is not None
    ]
    largest = max(inferred, key=lambda checked: checked.survey.tokens, default=None)
    for checked in inferred:
        if largest and checked.eod_id != largest.eod_id:
            yield checked.finding(
                "missing-eod",
                f"its documents end in id {checked.eod_id}, and those of {largest.corpus.name} "
                f"in id {largest.eod_id} (both inferred), as if two tokenizers made them",
            )


CHECKS: tuple[Check, ...] = (
    _ids,
    _guessed_dtype,
    _eod_in_windows,
    _eod_in_documents,
    _bos,
    _duplicate_documents,
)
