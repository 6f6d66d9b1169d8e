"""What can be unusual about one window. A new signal is a class, and a line in SIGNALS."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from batchlens.analysis.triage.features import PHRASE, WindowFeatures
from batchlens.common import limits
from batchlens.common.arrays import Array, Bools, longest_run
from batchlens.common.phrases import counted

LONGEST_PERIOD, LEAST_REPEATS = 13, 32  # The rule that OLMo 2 published.


@dataclass(frozen=True)
class Signal(ABC):
    code: str
    spread: float
    """How many times the corpus's own spread above its median a window must lie."""
    margin: float
    """And by how much at least, however alike the corpus's windows are."""
    weight: float
    """In the ranking. Low for what sound text does too, such as a page in another language."""
    ceiling: float = field(default=np.inf, kw_only=True)
    """The most that the measure can be."""

    @abstractmethod
    def measure(self, features: WindowFeatures) -> Array:
        """A number for each window: the higher, the stranger."""

    @abstractmethod
    def explain(self, features: WindowFeatures, value: float, usual: float) -> tuple[str, range]:
        """For the features of one window: the reason, and the tokens that it is about."""


class ShortPeriod(Signal):
    def measure(self, features: WindowFeatures) -> Array:
        return np.array([len(span) for _, span in _periodic(features.tokens)])

    def explain(self, features: WindowFeatures, value: float, usual: float) -> tuple[str, range]:
        period, span = _periodic(features.tokens)[0]
        unit = "one token" if period == 1 else f"a run of {period} tokens"
        return f"{unit} repeated {len(span) // period:,} times", span


def _periodic(tokens: Array) -> list[tuple[int, range]]:
    """Each window's longest stretch that meets the rule, with its period."""
    found = [(0, range(0))] * len(tokens)
    for period in range(1, min(LONGEST_PERIOD, tokens.shape[1] // LEAST_REPEATS) + 1):
        same = tokens[:, period:] == tokens[:, :-period]
        # Any 31 in a row hold an aligned 16, which is quick to look for.
        aligned = same[:, : same.shape[1] // 16 * 16].reshape(len(same), -1, 16)
        words = np.ascontiguousarray(aligned).view(np.uint64)
        all_same = (words[..., 0] & words[..., 1]) == 0x0101010101010101
        for row in np.flatnonzero(all_same.any(axis=1)):
            run = longest_run(same[row])
            span = range(run.start, run.stop + period)
            if len(span) >= LEAST_REPEATS * period and len(span) > len(found[row][1]):
                found[row] = period, span
    return found


@dataclass(frozen=True)
class Repeats(Signal):
    times: int
    per: int
    """Repeats are counted against so many tokens, or the whole window if it is shorter."""

    def measure(self, features: WindowFeatures) -> Array:
        ordered, gap = features.sorted_phrases, self.times - 1
        repeats = np.count_nonzero(ordered[:, gap:] == ordered[:, :-gap], axis=1)
        return np.asarray(repeats / min(self.per, features.width))

    def explain(self, features: WindowFeatures, value: float, usual: float) -> tuple[str, range]:
        _, which, counts = np.unique(features.phrases[0], return_inverse=True, return_counts=True)
        repeated = counts[which] >= self.times
        span = _extent(repeated)
        reason = f"{repeated.mean():.0%} of it is phrases that come up to {counts.max():,} times"
        return reason, range(span.start, min(features.width, span.stop + PHRASE - 1))


@dataclass(frozen=True)
class BlockSignal(Signal):
    """The most extreme few blocks of a window."""

    blocks: int
    by_block: Callable[[WindowFeatures], Array]
    wording: str

    def measure(self, features: WindowFeatures) -> Array:
        return np.asarray(np.max(features.sliding(self.by_block(features), self.blocks), axis=1))

    def explain(self, features: WindowFeatures, value: float, usual: float) -> tuple[str, range]:
        means = features.sliding(self.by_block(features), self.blocks)[0]
        peak, high = int(means.argmax()), means >= (value + usual) / 2
        first = peak - int(np.argmin(np.append(high[peak::-1], False))) + 1
        last = peak + int(np.argmin(np.append(high[peak:], False))) - 1
        span = range(
            first * features.block, min(features.width, (last + self.blocks) * features.block + 1)
        )
        return self.wording.format(value=abs(value), usual=abs(usual)), span


def _sameness(blocks: int, features: WindowFeatures) -> Array:
    return np.negative(features.distinct(blocks))


def _eods(features: WindowFeatures) -> Array:
    eods = features.tokens == (-1 if features.eod_id is None else features.eod_id)
    return features.by_block(eods.astype(np.float32))


class UnknownIds(Signal):
    def measure(self, features: WindowFeatures) -> Array:
        return np.asarray(np.count_nonzero(self._strange(features), axis=1))

    def explain(self, features: WindowFeatures, value: float, usual: float) -> tuple[str, range]:
        span = _extent(self._strange(features)[0])
        return f"{counted(int(value), 'id')} outside the vocabulary", span

    def _strange(self, features: WindowFeatures) -> Bools:
        return (features.tokens < 0) | (features.tokens >= (features.vocabulary_size or 2**62))


class BrokenText(Signal):
    def measure(self, features: WindowFeatures) -> Array:
        counts = np.zeros(len(features.tokens))
        if not (vocabulary := features.vocabulary):
            return counts
        partial = ~vocabulary.self_contained.take(features.tokens, mode="clip")
        partial[:, 1:] |= partial[:, :-1].copy()  # The token after each run keeps the runs apart.
        partial[:, [0, -1]] = True
        for row in np.flatnonzero(np.count_nonzero(partial, axis=1) > 2):
            # A window may begin or end inside a character through no fault of the text.
            text = vocabulary.decode(features.tokens[row][partial[row]])
            counts[row] = text[3:-1].count("\ufffd")
        return counts

    def explain(self, features: WindowFeatures, value: float, usual: float) -> tuple[str, range]:
        assert features.vocabulary
        broken = np.array(
            ["\ufffd" in piece for piece in features.vocabulary.pieces(features.tokens[0])]
        )
        return f"{counted(int(value), 'byte sequence')} that are not UTF-8", _extent(broken)


def _extent(flags: Bools) -> range:
    places = np.flatnonzero(flags)
    return range(int(places[0]), int(places[-1]) + 1) if len(places) else range(0)


def _alone(features: WindowFeatures) -> Array:
    return features.surprise[0]


def _disorder(features: WindowFeatures) -> Array:
    """Minus the bits that knowing the token before saves."""
    return np.subtract(features.surprise[1], features.surprise[0])


def _predictability(features: WindowFeatures) -> Array:
    return np.negative(features.surprise[1])


_FEW = "only {value:.0%} of its tokens are distinct, where {usual:.0%} is usual"
_RARE = "rare tokens: {value:.1f} bits each, where {usual:.1f} is usual"
_EASY = "too predictable: {value:.1f} bits a token, where {usual:.1f} is usual"
_JUMBLED = "tokens in no familiar order: context saves far less than the usual {usual:.1f} bits"
_STORM = "a storm of EODs: {value:.0%} of the tokens, where {usual:.0%} is usual"

# The figures are code, spread, margin and weight; docs/triage.md has what they were set on.
SIGNALS: tuple[Signal, ...] = (
    ShortPeriod("repeats", 5, LEAST_REPEATS - 1, 1.5),
    Repeats("long-repeats", 8, 0.25, 1.5, times=2, per=limits.SEQ_LENGTH, ceiling=1),
    Repeats("long-repeats", 8, 0.25, 1, times=8, per=256),
    BlockSignal("few-distinct", 6.5, 0.40, 1.5, 2, partial(_sameness, 1), _FEW, ceiling=0),
    BlockSignal("few-distinct", 6.5, 0.31, 1.2, 8, partial(_sameness, 4), _FEW, ceiling=0),
    BlockSignal("surprising", 8, 2.2, 0.2, 2, _alone, _RARE),
    BlockSignal("surprising", 8, 1.6, 0.2, 8, _alone, _RARE),
    BlockSignal("jumbled", 6, 1.75, 1.5, 2, _disorder, _JUMBLED),
    BlockSignal("jumbled", 6, 1.45, 1.5, 4, _disorder, _JUMBLED),
    BlockSignal("predictable", 7, 2.5, 0.5, 4, _predictability, _EASY, ceiling=0),
    BlockSignal("eod-storm", 6, 0.12, 1, 1, _eods, _STORM, ceiling=1),
    UnknownIds("unknown-ids", 5, 0.5, 1),
    BrokenText("invalid-utf8", 6, 4, 0.7),
)
