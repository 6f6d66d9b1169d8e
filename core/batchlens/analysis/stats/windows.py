"""What the windows of a range are made of, from all of them or from an even sample."""

from dataclasses import dataclass

import numpy as np

from batchlens.analysis.stats.mixture import positions_read
from batchlens.common.arrays import Ints, groups, joined, numbers, pieces, starts_of
from batchlens.common.progress import report
from batchlens.corpus.eod import infer_eod
from batchlens.corpus.even_sample import spread
from batchlens.order.dataset import PADDING
from batchlens.run.masks import MaskRules
from batchlens.run.run import Run
from batchlens.run.window import Windows

_MOST_WINDOWS, _MOST_TOKENS = 2**14, 2**25
_PLACES = 64
# Each corpus that a window touches needs its order, and each place a seek in the blend.
_WINDOWS_OF_MANY, _PLACES_OF_MANY = 32, 2
_TOKENS_AT_ONCE = 2**21


@dataclass(frozen=True)
class WindowStats:
    measured: int
    documents_per_window: float | None
    eods_per_window: float | None
    cut_share: float | None
    """Of the pieces of documents in the windows, those that are not a whole document."""
    cross_document_share: float | None
    """Of the pairs of an input and an input that it attends to, those in different documents."""


@dataclass
class _Totals:
    windows: int = 0
    pieces: int = 0
    cut: int = 0
    eods: int = 0
    pairs: int = 0
    pairs_within: int = 0

    def add(self, windows: Windows, eod_id: int | None, rules: MaskRules) -> None:
        spans = windows.spans
        text = spans.document != PADDING
        self.windows, self.pieces = self.windows + len(windows), self.pieces + int(text.sum())
        self.eods += int(((windows.tokens == eod_id) & np.repeat(text, spans.length)).sum())
        for part, places in groups(np.where(text, spans.part, PADDING)):
            if part != PADDING:
                lengths = windows.parts[part].corpus.lengths_of(spans.document[places])
                self.cut += int((spans.length[places] < lengths).sum())
        is_input = np.repeat(text, spans.length)
        is_input[windows.bounds[1:] - 1] = False  # A window's last token is only a target.
        documents = starts_of(spans.length)
        attended = windows.bounds  # Attention reaches back to the last of these places.
        if rules.cuts_at_documents:
            attended = np.union1d(attended, documents)
        elif rules.resets_attention:
            attended = np.union1d(attended, np.flatnonzero(windows.tokens == eod_id) + 1)
        inputs_before = np.append(0, np.cumsum(is_input))
        self.pairs += _pairs(inputs_before[attended])
        self.pairs_within += _pairs(inputs_before[np.union1d(attended, documents)])


def _pairs(bounds: Ints) -> int:
    """Count the pairs of an input and itself or an earlier one, between each two bounds."""
    lengths = np.diff(bounds)
    return int((lengths * (lengths + 1)).sum()) // 2


def measure_windows(run: Run, first: int, last: int) -> WindowStats:
    parts = list(positions_read(run, first, last))
    totals = _Totals()
    eod_id = run.text.eod_id
    whole = sum(len(positions) for _, positions in parts)
    for stream, positions in parts:
        dataset = stream.dataset
        width = stream.window_length or dataset.parts[0].corpus.length_of(0) or 1
        most = min(_MOST_WINDOWS, max(_PLACES, _MOST_TOKENS // width))
        places = _PLACES
        if dataset.has_many_corpora:
            most, places = _WINDOWS_OF_MANY, _PLACES_OF_MANY
        eod_id = infer_eod(dataset.parts[0].corpus) if eod_id is None else eod_id
        rules = MaskRules.of(run.segment, stream.schedule.between(first, last)[0].first)
        own = max(1, places * len(positions) // whole)
        chosen = [positions] if whole <= most else spread([positions], own, most // places)
        if dataset.epoch_length:  # One pass over a long shuffle finds them all, and keeps them.
            dataset.choose(joined(list(map(numbers, chosen))))
        for some in chosen:
            for piece in pieces(some, max(1, _TOKENS_AT_ONCE // width)):
                report("Measuring the windows", totals.windows, min(whole, most))
                totals.add(stream.read(stream.sampler.samples(numbers(piece))), eod_id, rules)
    if not totals.windows:
        return WindowStats(0, None, None, None, None)
    return WindowStats(
        measured=totals.windows,
        documents_per_window=totals.pieces / totals.windows,
        eods_per_window=None if eod_id is None else totals.eods / totals.windows,
        cut_share=totals.cut / max(1, totals.pieces),
        cross_document_share=1 - totals.pairs_within / max(1, totals.pairs),
    )
