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
    """The least distance above the median, even if all the corpus's windows are alike."""
    weight: float
    """Its weight in the ranking: low if good text, such as another language, can set it off."""
    ceiling: float = field(default=np.inf, kw_only=True)
    """The most that the measure can be."""

    @abstractmethod
    def measure(self, features: WindowFeatures) -> Array:
        """Return a number for each window: higher is more unusual."""

    @abstractmethod
    def explain(self, features: WindowFeatures, value: float, usual: float) -> tuple[str, range]:
        """Return why one window is unusual, and which of its tokens are."""


class ShortPeriod(Signal):
    def measure(self, features: WindowFeatures) -> Array:
        return np.array([len(span) for _, span in _periodic(features.tokens)])

    def explain(self, features: WindowFeatures, value: float, usual: float) -> tuple[str, range]:
        period, span = _periodic(features.tokens)[0]
        unit = "one token" if period == 1 else f"a run of {period} tokens"
        return f"{unit} repeated {len(span) // period:,} times", span


def _periodic(tokens: Array) -> list[tuple[int, range]]:
    """Return the period and the place of each window's longest run of short repeats."""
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
        reason = f"{repeated.mean():.0%} of the window is repeated text"
        return reason, range(span.start, min(features.width, span.stop + PHRASE - 1))


@dataclass(frozen=True)
class BlockSignal(Signal):
    """Scores a window by its most unusual run of `blocks` blocks."""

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


def _sameness(features: WindowFeatures, blocks: int) -> Array:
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


def _rarity(features: WindowFeatures) -> Array:
    return features.surprise[0]


def _disorder(features: WindowFeatures) -> Array:
    """Return a score that is high where a token does not help to predict the next."""
    return np.subtract(features.surprise[1], features.surprise[0])


def _predictability(features: WindowFeatures) -> Array:
    return np.negative(features.surprise[1])


_FEW = "only {value:.0%} of its tokens are distinct, where {usual:.0%} is usual"
_RARE = "rare tokens: {value:.1f} bits each, where {usual:.1f} is usual"
_EASY = "too predictable: {value:.1f} bits a token, where {usual:.1f} is usual"
_JUMBLED = "tokens are in an unusual order, as if shuffled"
_MANY_EODS = "too many EODs: {value:.0%} of the tokens, where {usual:.0%} is usual"

# docs/triage.md says what data these numbers were set on.
# fmt: off
SIGNALS: tuple[Signal, ...] = (
    ShortPeriod("repeats", spread=5, margin=LEAST_REPEATS - 1, weight=1.5),
    Repeats("long-repeats", spread=8, margin=0.25, weight=1.5, ceiling=1,
            times=2, per=limits.SEQ_LENGTH),
    Repeats("long-repeats", spread=8, margin=0.25, weight=1, times=8, per=256),
    BlockSignal("few-distinct", spread=6.5, margin=0.40, weight=1.5, ceiling=0,
                blocks=2, by_block=partial(_sameness, blocks=1), wording=_FEW),
    BlockSignal("few-distinct", spread=6.5, margin=0.31, weight=1.2, ceiling=0,
                blocks=8, by_block=partial(_sameness, blocks=4), wording=_FEW),
    BlockSignal("surprising", spread=8, margin=2.2, weight=0.2,
                blocks=2, by_block=_rarity, wording=_RARE),
    BlockSignal("surprising", spread=8, margin=1.6, weight=0.2,
                blocks=8, by_block=_rarity, wording=_RARE),
    BlockSignal("jumbled", spread=6, margin=1.75, weight=1.5,
                blocks=2, by_block=_disorder, wording=_JUMBLED),
    BlockSignal("jumbled", spread=6, margin=1.45, weight=1.5,
                blocks=4, by_block=_disorder, wording=_JUMBLED),
    BlockSignal("predictable", spread=7, margin=2.5, weight=0.5, ceiling=0,
                blocks=4, by_block=_predictability, wording=_EASY),
    BlockSignal("eod-storm", spread=6, margin=0.12, weight=1, ceiling=1,
                blocks=1, by_block=_eods, wording=_MANY_EODS),
    UnknownIds("unknown-ids", spread=5, margin=0.5, weight=1),
    BrokenText("invalid-utf8", spread=6, margin=4, weight=0.7),
)
# fmt: on
