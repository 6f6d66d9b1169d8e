"""What can be unusual about one window. A new signal is a class, and a line in SIGNALS."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from batchlens.analysis.triage.features import PHRASE, WindowFeatures, count_by_row
from batchlens.analysis.triage.token_classes import Spelling
from batchlens.common.arrays import Array, Bools, longest_run
from batchlens.common.escapes import escape
from batchlens.common.phrases import counted

LONGEST_PERIOD, LEAST_REPEATS = 13, 32  # A published rule: docs/triage.md has its source.
_QUOTED = 32  # Characters of text in a reason.
_QUOTED_IDS = 6
_NAMED = 3  # The commonest tokens of a stretch that a reason names.
_WHOLE = 2**30  # Blocks in a stretch that is the whole window.


class Explanation(NamedTuple):
    message: str
    span: range
    lead: int = 0
    """The tokens at the start of the span that may be ordinary text."""


@dataclass(frozen=True)
class Signal(ABC):
    code: str
    margin: float
    """The least distance above the median that matters, even if all other windows are alike."""
    exact: bool = field(default=False, kw_only=True)
    """Whether it points at the very tokens. Such a reason is given first."""
    blatant: float = field(default=math.inf, kw_only=True)
    """A window with this measure is listed although other junk outranks it, unless it is common."""

    @abstractmethod
    def measure(self, features: WindowFeatures) -> Array:
        """Return a number for each window: higher is more unusual."""

    @abstractmethod
    def explain(self, features: WindowFeatures, row: int, usual: float) -> Explanation:
        """Return why one window is unusual, and which of the row's tokens are."""


def quoted(tokens: Array, features: WindowFeatures) -> str:
    """Return the beginning of some tokens, on one line."""
    vocabulary = features.language.vocabulary
    if not vocabulary:
        ids = " ".join(map(str, tokens[:_QUOTED_IDS].tolist()))
        return f"id{'s' * (len(tokens) > 1)} {ids}{' …' * (len(tokens) > _QUOTED_IDS)}"
    text = vocabulary.decode(tokens[:_QUOTED])
    return f'"{escape(text[:_QUOTED])}{"…" * (max(len(text), len(tokens)) > _QUOTED)}"'


def _extent(flags: Bools) -> range:
    places = np.flatnonzero(flags)
    if len(places):
        return range(int(places[0]), int(places[-1]) + 1)
    return range(0)


class ShortPeriod(Signal):
    def measure(self, features: WindowFeatures) -> Array:
        # Such a run holds each of its phrases many times, which rules out most windows quickly.
        ordered, gap = features.sorted_phrases, LEAST_REPEATS - PHRASE
        rows = np.flatnonzero((ordered[:, gap:] == ordered[:, :-gap]).any(axis=1))
        lengths = np.zeros(len(ordered))
        if len(rows):
            lengths[rows] = [len(span) for _, span in _periodic(features.tokens[rows])]
        return lengths

    def explain(self, features: WindowFeatures, row: int, usual: float) -> Explanation:
        period, span = _periodic(features.tokens[row : row + 1])[0]
        unit = quoted(features.text(row)[span.start : span.start + period], features)
        return Explanation(f"{unit} repeated {len(span) // period:,} times", span)


def _periodic(tokens: Array) -> list[tuple[int, range]]:
    """Return the period and the place of each window's longest run of short repeats."""
    found = [(0, range(0))] * len(tokens)
    for period in range(1, min(LONGEST_PERIOD, tokens.shape[1] // LEAST_REPEATS) + 1):
        same = tokens[:, period:] == tokens[:, :-period]
        # Any 31 in a row hold an aligned 16, which is quick to look for.
        aligned = same[:, : same.shape[1] // 16 * 16].reshape(len(same), -1, 16)
        words = np.ascontiguousarray(aligned).view(np.uint64)
        all_same = (words[..., 0] & words[..., 1]) == 0x0101010101010101
        enough = max(1, (LEAST_REPEATS - 1) * period // 16 - 1)
        for row in np.flatnonzero(count_by_row(all_same) >= enough):
            run = longest_run(same[row])
            span = range(run.start, run.stop + period)
            if len(span) >= LEAST_REPEATS * period and len(span) > len(found[row][1]):
                found[row] = period, span
    return found


@dataclass(frozen=True)
class Repeats(Signal):
    """The share of a window's phrases that it has held `times` − 1 times already."""

    times: int

    def measure(self, features: WindowFeatures) -> Array:
        ordered, gap = features.sorted_phrases, self.times - 1
        repeats = count_by_row(ordered[:, gap:] == ordered[:, :-gap])
        return np.asarray(repeats / features.width)

    def explain(self, features: WindowFeatures, row: int, usual: float) -> Explanation:
        _, which, counts = np.unique(features.phrases[row], return_inverse=True, return_counts=True)
        repeated = counts[which] >= self.times
        start = int(counts[which].argmax())
        phrase = quoted(features.text(row)[start : start + PHRASE], features)
        share = repeated.sum() / max(1, features.lengths[row])
        message = f"{phrase} comes {counts.max():,} times, and {share:.0%} is repeated text"
        return Explanation(message, range(start, _extent(repeated).stop + PHRASE - 1))


@dataclass(frozen=True)
class BlockSignal(Signal):
    """Measures a window by its most unusual stretch of `blocks` blocks."""

    blocks: int
    by_block: Callable[[WindowFeatures], Array]
    wording: str

    def measure(self, features: WindowFeatures) -> Array:
        return self._highest(self.by_block(features), features.blocks)

    def explain(self, features: WindowFeatures, row: int, usual: float) -> Explanation:
        values = self.by_block(features)[row : row + 1]
        value = self._highest(values, features.blocks[row : row + 1])[0]
        blocks = _heaviest(values[0, : features.blocks[row]] - (value + usual) / 2)
        span = range(1 + blocks.start * features.block, 1 + blocks.stop * features.block)
        tokens = features.text(row)[span.start : span.stop]
        ids, counts = np.unique(tokens, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:_NAMED]
        commonest = ids[commonest[counts[commonest] * _NAMED**2 >= counts.max()]]
        message = self.wording.format(
            value=abs(value),
            usual=abs(usual),
            commonest=", ".join(dict.fromkeys(quoted(one, features) for one in commonest[:, None])),
            example=quoted(tokens[len(tokens) // 2 :], features),
        )
        return Explanation(message, span, len(tokens) // 2)

    def _highest(self, values: Array, counts: Array) -> Array:
        """Return each row's highest mean of a stretch, among its first `counts` blocks."""
        totals = values.cumsum(axis=1)
        whole = totals[np.arange(len(counts)), counts - 1] / counts
        if self.blocks >= values.shape[1]:
            return np.asarray(whole)
        sums = totals[:, self.blocks - 1 :].copy()
        sums[:, 1:] -= totals[:, : -self.blocks]
        sums[np.arange(self.blocks, values.shape[1] + 1) > counts[:, None]] = -np.inf
        return np.asarray(np.where(counts < self.blocks, whole, sums.max(axis=1) / self.blocks))


def _heaviest(values: Array) -> range:
    """Return the stretch with the greatest sum."""
    totals = np.concatenate([[0], np.cumsum(values)])
    stop = 1 + int((totals[1:] - np.minimum.accumulate(totals[:-1])).argmax())
    return range(int(totals[:stop].argmin()), stop)


class UnknownIds(Signal):
    def measure(self, features: WindowFeatures) -> Array:
        return count_by_row(self._strange(features, slice(None)))

    def explain(self, features: WindowFeatures, row: int, usual: float) -> Explanation:
        strange = self._strange(features, row)
        span = _extent(strange)
        count = counted(int(strange.sum()), "id")
        first = features.text(row)[span.start]
        return Explanation(f"{count} outside the vocabulary, the first being {first}", span)

    def _strange(self, features: WindowFeatures, rows: int | slice) -> Bools:
        size = features.language.vocabulary_size or 2**31  # Negative ids have wrapped past this.
        return np.asarray((features.tokens[rows] >= size) & features.real[rows])


class BrokenText(Signal):
    def measure(self, features: WindowFeatures) -> Array:
        counts = np.zeros(len(features.tokens))
        vocabulary = features.language.vocabulary
        if not vocabulary:
            return counts
        partial = ~vocabulary.self_contained.take(features.tokens, mode="clip") & features.real
        partial[:, 1:] |= partial[:, :-1].copy()  # The token after each run keeps the runs apart.
        partial[:, [0, -1]] = True
        for row in np.flatnonzero(count_by_row(partial) > 2):
            # A window may begin or end inside a character through no fault of the text.
            text = vocabulary.decode(features.tokens[row][partial[row]])
            counts[row] = text[3:-1].count("\ufffd")
        return counts

    def explain(self, features: WindowFeatures, row: int, usual: float) -> Explanation:
        assert features.language.vocabulary
        pieces = features.language.vocabulary.pieces(features.text(row))
        broken = np.array([piece.count("\ufffd") for piece in pieces])
        places = counted(int(broken.sum()), "place")
        return Explanation(f"bytes that are not UTF-8, in {places}", _extent(broken > 0))


def _surprise(features: WindowFeatures) -> Array:
    return features.bits[0]


def _disorder(features: WindowFeatures) -> Array:
    return features.bits[1]


def _word_disorder(features: WindowFeatures) -> Array:
    return features.word_disorder


def _noise(features: WindowFeatures) -> Array:
    return np.add(*features.bits)


def _sameness(features: WindowFeatures) -> Array:
    return np.negative(features.distinct)


def _variety(features: WindowFeatures) -> Array:
    return features.distinct


def _small_alphabet(features: WindowFeatures) -> Array:
    """Return a score that is high where few tokens come in any order, as digits do."""
    return np.subtract(features.distinct_pairs, features.distinct)


def _eods(features: WindowFeatures) -> Array:
    eod_id = features.language.eod_id
    if eod_id is None:
        return np.zeros_like(features.distinct)
    return features.by_block((features.tokens[:, 1:] == eod_id).view(np.uint8))


def _capitals(features: WindowFeatures) -> Array:
    return features.spelled[Spelling.CAPITALS]


def _digits(features: WindowFeatures) -> Array:
    return features.spelled[Spelling.DIGITS]


def _fragments(features: WindowFeatures) -> Array:
    return features.spelled[Spelling.SHORT]


_SHARE = ", as in {example}: {value:.0%} of the tokens, where {usual:.0%} is usual"
_SHORT = "pieces of one or two bytes" + _SHARE
_RARE = "rare tokens, as in {example}: {value:.1f} bits each, where {usual:.1f} is usual"
_NOISE = "hard to predict, as in {example}: {value:.1f} bits a token, where {usual:.1f} is usual"
_JUMBLED = "tokens in an unusual order, as in {example}"
_SHUFFLED = "words in an unusual order, as in {example}"
_FEW = "mostly {commonest}: {value:.0%} of the tokens are distinct, where {usual:.0%} is usual"
_MANY = "{value:.0%} of the tokens are distinct, as in {example}, where {usual:.0%} is usual"
_ALPHABET = "a few tokens in no order, such as {commonest}"
_MANY_EODS = "too many EODs: {value:.0%} of the tokens, where {usual:.0%} is usual"


def _at_each_scale(
    code: str, margin: float, by_block: Callable[[WindowFeatures], Array], wording: str
) -> list[Signal]:
    return [BlockSignal(code, margin, blocks, by_block, wording) for blocks in (2, 6, _WHOLE)]


SIGNALS: tuple[Signal, ...] = (
    ShortPeriod("repeats", margin=LEAST_REPEATS - 1, exact=True, blatant=4 * LEAST_REPEATS),
    UnknownIds("unknown-ids", margin=0.01, exact=True),
    BrokenText("invalid-utf8", margin=4),
    BlockSignal("eod-storm", margin=0.12, blocks=1, by_block=_eods, wording=_MANY_EODS, exact=True),
    Repeats("long-repeats", margin=0.15, times=2, blatant=0.5),
    Repeats("long-repeats", margin=0.1, times=3),
    Repeats("long-repeats", margin=0.05, times=8),
    *_at_each_scale("surprising", margin=1, by_block=_surprise, wording=_RARE),
    *_at_each_scale("surprising", margin=1, by_block=_noise, wording=_NOISE),
    *_at_each_scale("jumbled", margin=0.6, by_block=_disorder, wording=_JUMBLED),
    *_at_each_scale("jumbled", margin=0.6, by_block=_word_disorder, wording=_SHUFFLED),
    *_at_each_scale("few-distinct", margin=0.2, by_block=_sameness, wording=_FEW),
    *_at_each_scale("few-distinct", margin=0.12, by_block=_small_alphabet, wording=_ALPHABET),
    *_at_each_scale("capitals", margin=0.2, by_block=_capitals, wording="capitals" + _SHARE),
    *_at_each_scale("digits", margin=0.2, by_block=_digits, wording="digits" + _SHARE),
    BlockSignal("fragments", margin=0.2, blocks=_WHOLE, by_block=_fragments, wording=_SHORT),
    BlockSignal("many-distinct", margin=0.1, blocks=_WHOLE, by_block=_variety, wording=_MANY),
)
