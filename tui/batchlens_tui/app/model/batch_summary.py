"""The checks of a whole batch: its windows' lengths, its EODs and its corpora."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from batchlens.corpus.even_sample import sample_tokens
from batchlens.run.window import TOKENS_AT_ONCE
from batchlens_tui.app.model.packing import PackingStrip
from batchlens_tui.app.model.view import Place

_MOST_SUMMED = 2**25  # Tokens. The summary of a larger batch covers its first windows.
_SUMMED_AT_ONCE = 2**17  # Few, so that a key press never waits for the summary.
_PLACES, _SAMPLED_AT_EACH = 16, 2**16


@dataclass
class BatchSummary:
    place: Place
    corpora: Counter[Path]
    read: int = 0
    wrong_lengths: int = 0
    eods: int = 0
    unended: int = 0
    corpus_lacks_eod: bool = False
    """Preshuffled windows have no place where an EOD is due, so only its absence can show."""
    masked: int = 0


def summarise(place: Place, wanted: Callable[[], bool]) -> BatchSummary:
    """Build no order for it: the windows of corpora that have none yet are left out."""
    if place.batch and place.batch.unknown:
        return BatchSummary(place, Counter())
    dataset = place.view.stream.dataset
    parts = [dataset.parts[n] for n in dataset.choose(place.samples(np.arange(place.size)))[0]]
    summary = BatchSummary(place, Counter(part.corpus.prefix for part in parts))
    ready = [row for row, part in enumerate(parts) if part.corpus.is_open and part.ready]
    most = max(1, _MOST_SUMMED // (place.view.window_length or _MOST_SUMMED))
    at_once = _SUMMED_AT_ONCE
    if any(part.corpus.is_remote for part in parts):  # Few requests, and many at a time.
        at_once = TOKENS_AT_ONCE
    for _, window in place.windows(ready[:most], at_once):
        if not wanted():
            break
        packing = PackingStrip.of(place.view, window, len(window.tokens))
        summary.read += 1
        summary.masked += window.masked
        summary.wrong_lengths += packing.has_wrong_length
        summary.eods += 0 if packing.eods is None else len(packing.eods)
        summary.unended += len(packing.unended)
    view = place.view
    if view.run.inputs.published:  # Its remark says so, and a sample would cost many requests.
        return summary
    if view.is_preshuffled and view.eod_id is not None and summary.read and not summary.eods:
        sample = sample_tokens(parts[0].corpus, places=_PLACES, length=_SAMPLED_AT_EACH)
        summary.corpus_lacks_eod = view.eod_id not in sample
    return summary
