"""What a search cannot see, because some shards are not here."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from batchlens.analysis.find.hits import Hit
from batchlens.analysis.find.sightings import traced
from batchlens.common.arrays import ints
from batchlens.config.missing import known
from batchlens.corpus.protocol import Corpus
from batchlens.corpus.shards import Shards
from batchlens.run.stream import Stream


class MissingData(NamedTuple):
    shards: Sequence[Path] = ()
    first_read: float = math.inf
    """No iteration before this one trained on any of them."""


def missing_data(corpora: Sequence[Corpus], streams: Sequence[Stream]) -> MissingData:
    shards: list[Path] = []
    first_read = math.inf
    for corpus in corpora:
        if isinstance(corpus.data, Shards) and corpus.data.missing:
            shards += corpus.data.missing
            first_read = min(first_read, _first_read(corpus, streams))
    return MissingData(shards, first_read)


def _first_read(corpus: Corpus, streams: Sequence[Stream]) -> float:
    training = [stream for stream in streams if stream.name == "train"]
    if not all(map(_reads_in_stored_order, training)):
        return 1
    extents = corpus.readable()
    first_absent = extents[0].stop if extents and not extents[0].start else 0
    if first_absent >= corpus.stored_tokens:
        return math.inf
    document = int(corpus.documents_at(ints([first_absent]))[0])
    for hits in traced([Hit(corpus, document, 0, 1)], training, None, None):
        return min((seen.iteration or math.inf for seen in hits[0].seen), default=math.inf)
    return 1


def _reads_in_stored_order(stream: Stream) -> bool:
    packing = known(stream.plan.packing)
    if not packing or packing.shuffles:
        return False
    return not (stream.dataset.mixture or stream.sampler.repeats)
