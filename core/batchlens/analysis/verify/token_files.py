"""Reading and checking a file of bare tokens, whose documents only its EODs tell."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from batchlens.analysis.verify.corpus_checks import Check, CheckedCorpus
from batchlens.analysis.verify.duplicates import SHORTEST, Duplicates
from batchlens.analysis.verify.token_scan import TokenScan
from batchlens.common.arrays import Array, Ints, ints, joined, pieces
from batchlens.common.progress import report
from batchlens.corpus.even_sample import spread
from batchlens.corpus.protocol import Corpus
from batchlens.corpus.survey import Survey
from batchlens.corpus.token_file import TokenFile
from batchlens.findings import corpus_faults as faults
from batchlens.findings.finding import Finding
from batchlens.storage.allowance import Cost

_SAMPLE_PLACES, _SAMPLE_TOKENS = 512, 2**16
_LEAST_PLACES = 4
_BLOCK = 2**22
_NUMPY_MAGIC = b"\x93NUMPY"


def inspect_file(
    file: TokenFile, vocabulary_size: int | None, full: bool, files: int
) -> CheckedCorpus:
    """A run's `files` share one sample, since there may be a thousand."""
    whole = range(file.stored_tokens)
    blocks = _blocks(file, full, files)
    checked = CheckedCorpus(file, Survey(len(whole)), None, vocabulary_size, file.format.eod_id)
    scan = checked.scan = TokenScan()
    starts, hashes = [], []
    begun, reached = 0, 0  # The start of the document that is open, or -1 if it was not read.
    for done, block in enumerate(blocks):
        report(f"Reading {file.prefix.name}", done, len(blocks))
        tokens = file.tokens_between(block.start, block.stop)
        scan.tokens += len(tokens)
        _find_strange_ids(file, tokens, block, vocabulary_size, scan)
        if checked.eod_id is None:
            continue
        ends = block.start + np.flatnonzero(tokens == checked.eod_id) + 1
        scan.eods += len(ends)
        edges = np.append(begun if block.start == reached else -1, ends)
        begun, reached = int(edges[-1]), block.stop
        edges = edges[edges >= 0]
        lengths = np.diff(edges)
        checked.survey.lengths.update(lengths.tolist())
        scan.doubled.add(edges[:-1][(lengths == 1) & (edges[:-1] > 0)])
        compared = (lengths >= SHORTEST) & (edges[:-1] >= block.start)
        starts.append(edges[:-1][compared])
        hashes.append(_hashes(tokens, starts[-1] - block.start, lengths[compared]))
    scan.documents = scan.documents_with_eod = scan.eods
    checked.duplicates = _duplicates(joined(starts), joined(hashes))
    return checked


def cost_of_file(file: Corpus, full: bool, files: int) -> Cost:
    blocks = _blocks(file, full, files)
    return file.data.cost_of(sum(map(len, blocks)) * file.dtype.itemsize, len(blocks))


def _blocks(file: Corpus, full: bool, files: int) -> list[range]:
    whole = range(file.stored_tokens)
    places = max(_LEAST_PLACES, _SAMPLE_PLACES // files)
    if full or len(whole) <= places * _SAMPLE_TOKENS:
        return list(pieces(whole, _BLOCK))
    return spread([whole], places, _SAMPLE_TOKENS)


def _find_strange_ids(
    file: TokenFile, tokens: Array, block: range, size: int | None, scan: TokenScan
) -> None:
    if size and tokens.max() >= size:
        strange = np.flatnonzero(tokens >= size)
        scan.strange_ids.add(tokens[strange])
        scan.strange.add(file.documents_at(block.start + strange[:1]))
        scan.strange.count += len(strange) - 1


def _hashes(tokens: Array, starts: Ints, lengths: Ints) -> Ints:
    stretches = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
    return ints([hash(tokens[start:stop].tobytes()) for start, stop in stretches])


def _duplicates(starts: Ints, hashes: Ints) -> Duplicates:
    found = Duplicates(compared=len(starts))
    is_copy = np.ones(len(starts), bool)
    is_copy[np.unique(hashes, return_index=True)[1]] = False
    found.copies.add(starts[is_copy])
    return found


def _size(checked: CheckedCorpus) -> Iterator[Finding]:
    corpus = checked.corpus
    if corpus.data.size % corpus.dtype.itemsize:
        yield checked.finding(faults.partial_token(corpus.data.size, corpus.dtype.name))
    if not corpus.data.size:
        yield checked.finding(faults.empty_file())
    elif corpus.data.read_bytes(0, min(corpus.data.size, len(_NUMPY_MAGIC))) == _NUMPY_MAGIC:
        yield checked.finding(faults.array_header())


def _eods(checked: CheckedCorpus) -> Iterator[Finding]:
    scan = checked.scan
    # A short file may hold only part of one document.
    if scan and checked.eod_id is not None and not scan.eods and scan.tokens >= _SAMPLE_TOKENS:
        finding = checked.finding(faults.no_eod(checked.eod, scan.tokens))
        yield replace(finding, remedy=faults.CHECK_TOKEN_FORMAT)


CHECKS: tuple[Check, ...] = (_size, _eods)
