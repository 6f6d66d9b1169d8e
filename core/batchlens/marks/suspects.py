"""Marking a triage's suspects, with every document of theirs that holds the same junk.

Triage names one document for a window, but junk can fill several. Another document of the window is
marked too if its tokens there are far likelier under the named one's counts than under the
corpus's, or if both are made of tokens that the corpus seldom has. Junk that differs from ordinary
text only in its order passes neither test, so the doubt falls on the side of keeping a document.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from batchlens.analysis.triage.results import Suspect
from batchlens.common.arrays import Array, ints
from batchlens.common.progress import report
from batchlens.corpus.even_sample import sample_tokens
from batchlens.corpus.protocol import Corpus
from batchlens.marks.mark import Mark
from batchlens.marks.places import mark_document, mark_window
from batchlens.run.address import address_in
from batchlens.run.run import Run
from batchlens.run.window import Span, Window

_PLACES, _TOKENS_AT_A_PLACE = 256, 512
_FEWEST_TOKENS = 8
_LIKELIER = 1.5  # Nats for each token, as are the next.
_RARER = 1.5
_AS_RARE = 0.75  # The share of the junk's excess that another document must reach.


def marks_of_suspects(run: Run, stream: str, suspects: Sequence[Suspect]) -> Iterator[Mark]:
    for done, suspect in enumerate(suspects):
        report("Marking the suspects", done, len(suspects))
        segment = run.segment
        if suspect.iteration is not None:
            segment = run.segment_at(suspect.iteration)
        prefix, reason = suspect.corpus.prefix, suspect.reasons[0]
        address = address_in(segment, stream, suspect.iteration, suspect.sample, reason.shown_from)
        note = f"{reason.code}: {reason.message}"
        yield mark_window(run, address, note, (prefix, suspect.document))

        window = segment.stream(stream).read(ints([suspect.sample]))[0]
        for document, offset in documents_alike(window, suspect.corpus, suspect.document):
            note = f"like the junk beside it in sample {suspect.sample}"
            yield mark_document(run, prefix, document, note, offset)


def documents_alike(window: Window, corpus: Corpus, named: int) -> list[tuple[int, int]]:
    """Return the window's other documents that look like the named one, each with its offset."""
    cuts = np.cumsum([span.length for span in window.documents])[:-1]
    pieces: list[tuple[Span, Array]] = list(
        zip(window.documents, np.split(window.tokens, cuts), strict=True)
    )
    junk = np.concatenate([tokens for span, tokens in pieces if span.document == named])
    usual = _usual_tokens(corpus)
    alike = []
    for span, tokens in pieces:
        if span.document is None or span.document == named or len(tokens) < _FEWEST_TOKENS:
            continue
        if _is_likelier(tokens, junk, usual) or _are_both_rare(tokens, junk, usual):
            alike.append((span.document, span.offset))
    return alike


@lru_cache(maxsize=8)
def _usual_tokens(corpus: Corpus) -> Array:
    return np.sort(sample_tokens(corpus, _PLACES, _TOKENS_AT_A_PLACE))


def _is_likelier(tokens: Array, junk: Array, usual: Array) -> bool:
    in_corpus = _shares(tokens, usual, added=0.5)
    in_junk = _shares(tokens, np.sort(junk))
    return bool(np.log((in_junk + in_corpus) / 2 / in_corpus).mean() > _LIKELIER)


def _are_both_rare(tokens: Array, junk: Array, usual: Array) -> bool:
    def surprise(some: Array) -> float:
        return float(-np.log(_shares(some, usual, added=0.5)).mean())

    level = surprise(usual[:: max(1, len(usual) // 4096)])
    excess = surprise(junk) - level
    return excess > _RARER and surprise(tokens) - level > max(_RARER, _AS_RARE * excess)


def _shares(tokens: Array, ordered: Array, added: float = 0) -> Array:
    """Return how often each token occurs among some sorted ones, as a share of them."""
    counts = np.searchsorted(ordered, tokens, "right") - np.searchsorted(ordered, tokens)
    shares: Array = (counts + added) / len(ordered)
    return shares
