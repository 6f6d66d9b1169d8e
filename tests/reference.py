"""The trainers' rules done the slow, obvious way: lists and loops, one sample at a time."""

import math
from fractions import Fraction

import numpy as np


def packed_windows(documents, request, length, seed, threshold=None):
    """Every sample of one part, and whether the last epoch overhangs by a window."""
    tokens, epochs = sum(map(len, documents)), 1
    while (epochs * tokens - 1) // length < request:
        epochs += 1
    total, before = (epochs * tokens - 1) // length, ((epochs - 1) * tokens - 1) // length
    per_epoch = (tokens - 1) // length
    apart = threshold and epochs > 1 and request - before < int(threshold * per_epoch)
    random, ids = np.random.RandomState(seed), list(range(len(documents)))

    def shuffled(*groups):
        arrays = [np.array(group, np.int64) for group in groups]
        for array in arrays:
            random.shuffle(array)
        return np.concatenate(arrays).tolist()

    order = shuffled(ids * (epochs - 1), ids) if apart else shuffled(ids * epochs)
    numbers = shuffled(range(before), range(before, total)) if apart else shuffled(range(total))
    text = [token for document in order for token in documents[document]]
    overhangs = epochs > 1 and request - before > per_epoch
    return [text[n * length : n * length + length + 1] for n in numbers], overhangs


def blend_choices(shares, length, fused=False):
    counts, choices = [0] * len(shares), []
    for sample in range(length):
        deficits = [share * max(sample, 1) - counts[k] for k, share in enumerate(shares)]
        if fused:
            exact = (Fraction(share) * max(sample, 1) - counts[k] for k, share in enumerate(shares))
            deficits = list(map(float, exact))
        part = deficits.index(max(deficits))
        choices.append((part, counts[part]))
        counts[part] += 1
    return choices


def batch_sizes(iterations, final, ramp=None):
    sizes = []
    for _ in range(iterations):
        consumed = sum(sizes)
        if ramp is None or consumed > ramp[2]:
            sizes.append(final)
        else:
            per_step = ramp[2] / ((final - ramp[0]) // ramp[1])
            sizes.append(ramp[0] + math.trunc(consumed / per_step) * ramp[1])
    return sizes


def randperm(size, seed):
    draws = np.random.RandomState(seed).randint(0, 2**32, size, dtype=np.uint32).tolist()
    items = list(range(size))
    for i in range(size - 1):
        j = i + draws[i] % (size - i)
        items[i], items[j] = items[j], items[i]
    return items
