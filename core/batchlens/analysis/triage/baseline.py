"""What is usual for one corpus, learned from a sample of it. Code repeats more than prose."""

from dataclasses import dataclass

import numpy as np

from batchlens.analysis.triage.features import WindowFeatures
from batchlens.analysis.triage.model import Model
from batchlens.analysis.triage.signals import SIGNALS
from batchlens.common.arrays import Array, Ints, joined
from batchlens.config.settings import VOCAB_SIZE
from batchlens.corpus.eod import infer_eod
from batchlens.corpus.sampling import sample_tokens
from batchlens.order.dataset import PADDING, CorpusDataset
from batchlens.run.run import Run
from batchlens.run.window import Windows

_MODEL_PLACES, _MODEL_STRETCH = 512, 4096
_WINDOWS, _WINDOW_TOKENS = 512, 2**20
# The sample holds the junk too. The median and this quantile stay put until a fifth of it is junk.
_UPPER = 0.8
# Of the way from the median to a signal's ceiling. A wide spread must not put a threshold past it.
_FURTHEST = 0.8


@dataclass(frozen=True)
class Reason:
    code: str
    message: str
    score: float
    """1 at the threshold, and more beyond it."""
    span: range


class Baseline:
    def __init__(self, run: Run, part: CorpusDataset, width: int) -> None:
        self._vocabulary = run.text.vocabulary
        self._size = (
            len(run.text.vocabulary) if run.text.vocabulary else run.config.known(VOCAB_SIZE)
        )
        self._eod_id = infer_eod(part.corpus) if run.text.eod_id is None else run.text.eod_id
        self._model = Model(sample_tokens(part.corpus, _MODEL_PLACES, _MODEL_STRETCH))

        items = _spread_items(part, max(16, min(_WINDOWS, _WINDOW_TOKENS // width)), width)
        windows = Windows.read(items, part.spans(items), [part], part.corpus.dtype)
        values = self._measure(self.features(self.rows(windows, width)))
        self._usual, upper = np.quantile(values, [0.5, _UPPER], axis=1)
        spreads, margins, ceilings = np.array([(s.spread, s.margin, s.ceiling) for s in SIGNALS]).T
        reachable = _FURTHEST * (ceilings - self._usual)
        self._allowed = np.maximum(np.minimum(spreads * (upper - self._usual), reachable), margins)
        self.scores = self._scores(values).max(axis=0)
        """Of the sampled windows: what this corpus gives when nothing has happened."""

    def rows(self, windows: Windows, width: int) -> Array:
        """One window a row, with ordinary text in place of padding."""
        tokens = windows.tokens
        if (padded := windows.spans.document == PADDING).any():
            padding = np.repeat(padded, windows.spans.length)
            tokens = tokens.copy()
            tokens[padding] = np.resize(self._model.tokens, padding.sum())
        return tokens.reshape(-1, width)

    def features(self, rows: Array) -> WindowFeatures:
        return WindowFeatures(rows, self._model, self._vocabulary, self._size, self._eod_id)

    def judge(self, features: WindowFeatures) -> dict[int, list[Reason]]:
        """The reasons for each row that has any: the strongest of each code."""
        values = self._measure(features)
        scores = self._scores(values)
        judged = {}
        for row in np.flatnonzero(scores.max(axis=0) > 1).tolist():
            alone, reasons = self.features(features.tokens[row : row + 1]), dict[str, Reason]()
            for n in np.argsort(-scores[:, row]):
                if scores[n, row] > 1 and (signal := SIGNALS[n]).code not in reasons:
                    message, span = signal.explain(alone, values[n, row], self._usual[n])
                    reasons[signal.code] = Reason(signal.code, message, float(scores[n, row]), span)
            judged[row] = list(reasons.values())
        return judged

    def _measure(self, features: WindowFeatures) -> Array:
        return np.array([signal.measure(features) for signal in SIGNALS], np.float64)

    def _scores(self, values: Array) -> Array:
        excess = np.maximum(values - self._usual[:, None], 0) / self._allowed[:, None]
        # Counts have no ceiling and shares do. The logarithm lets them be ranked together.
        weights = np.array([[signal.weight] for signal in SIGNALS])
        return np.asarray(np.where(excess > 1, 1 + weights * np.log2(np.maximum(excess, 1)), 0))


def _spread_items(part: CorpusDataset, count: int, width: int) -> Ints:
    if part.window_length:
        return np.arange(min(count, part.length))  # They are shuffled already.
    held = [range(-(-e.start // width), e.stop // width) for e in part.corpus.readable()]
    total = sum(map(len, held))
    spread = [np.linspace(h.start, h.stop - 1, 1 + count * len(h) // total) for h in held if h]
    return np.unique(joined(spread))
