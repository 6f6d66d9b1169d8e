"""How many windows of one run's batch another run read at the same point of its training."""

from collections import Counter
from hashlib import blake2b

import numpy as np

from batchlens.common.arrays import Ints, ints, pieces
from batchlens.common.progress import report
from batchlens.run.agreement import part_key
from batchlens.run.stream import Stream
from batchlens.run.window import TOKENS_AT_ONCE


def count_shared(ours: Stream, our_samples: Ints, theirs: Stream, their_samples: Ints) -> int:
    """Tokens are read only of the corpora that the two runs shuffle in different ways."""
    if ours.window_length != theirs.window_length:
        return 0
    our_keys = list(map(part_key, ours.dataset.parts))
    their_keys = list(map(part_key, theirs.dataset.parts))
    common = [key for key in our_keys if key in their_keys]
    our_windows = _identities(ours, our_samples, common)
    their_windows = _identities(theirs, their_samples, common)
    return (our_windows & their_windows).total()


def _identities(stream: Stream, samples: Ints, common: list[object]) -> Counter[object]:
    """Name each window by its place in an order that both runs have, or else by its tokens."""
    parts, items = stream.dataset.choose(samples)
    orders = {}
    for part in set(parts.tolist()):
        key = part_key(stream.dataset.parts[part])
        if key in common:
            orders[part] = common.index(key)
    identities: Counter[object] = Counter()
    unnamed = []
    for sample, part, item in zip(samples.tolist(), parts.tolist(), items.tolist(), strict=True):
        if part in orders:
            identities[orders[part], item] += 1
        else:
            unnamed.append(sample)
    at_once = max(1, TOKENS_AT_ONCE // (stream.window_length or 4096))
    for piece in pieces(range(len(unnamed)), at_once):
        report("Comparing the batches", piece.start, len(unnamed))
        for window in stream.read(ints(unnamed[piece.start : piece.stop])):
            identities[blake2b(window.tokens.astype(np.int64).tobytes()).digest()] += 1
    return identities
