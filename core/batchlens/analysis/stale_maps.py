"""Whether the trainer's maps still fit the corpus and the settings. The trainer never asks."""

import numpy as np

from batchlens.common.arrays import ints
from batchlens.errors import BatchlensError, Damage
from batchlens.order.packed import PackedDataset
from batchlens.order.shuffled import ShuffledDataset

_REBUILT_UP_TO = 10**7
_PROBES = 4096


def staleness(part: ShuffledDataset, range_known: bool, thorough: bool) -> str | None:
    """Why not. Unless `thorough`, this takes a few small reads."""
    if not part.map_files:
        return None
    try:
        why = _wrong_shape(part) if range_known and isinstance(part, PackedDataset) else None
        if thorough and not why:
            samples = np.unique(ints(np.linspace(0, part.length - 1, min(_PROBES, part.length))))
            spans = part.spans(samples)
            if range_known and part.entries <= _REBUILT_UP_TO:
                fresh = part.recomputed()
                same_length = fresh.length == part.length
                if not (same_length and all(map(np.array_equal, spans, fresh.spans(samples)))):
                    why = "these settings give another order, so another split or trainer made them"
    except Damage as error:
        return str(error)
    except BatchlensError:
        return None  # The settings are at fault, which is reported elsewhere.
    return why and str(part.stale(why))


def _wrong_shape(part: PackedDataset) -> str | None:
    maps, documents = part.maps, part.documents
    some = maps.document_index.slice(0, min(1024, maps.document_index.length))
    epochs, remainder = divmod(maps.document_index.length, max(1, len(documents)))
    if remainder or not len(some) or some.min() < documents.start or some.max() >= documents.stop:
        return f"they were not built for documents {documents.start:,} to {documents.stop:,}"
    # The pointers give the count at once; the lengths, which decide, are added up only on doubt.
    start, last = part.corpus.starts_of(ints([documents.start, documents.stop - 1])).tolist()
    likely = last + part.corpus.index.lengths[documents.stop - 1] - start
    plausible = part.length == (epochs * likely - 1) // part.seq_length
    if not plausible and part.length != part.planned_length:
        return f"they hold {part.length:,} windows, and the corpus gives {part.planned_length:,}"
    return None
