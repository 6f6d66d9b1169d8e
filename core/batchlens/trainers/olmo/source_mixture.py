"""OLMo-core's source mixture: how many of each file's first windows it takes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from batchlens.common import limits
from batchlens.errors import SettingError, TrainerStops
from batchlens.trainers.olmo.record import SourceMixture


class Entry(NamedTuple):
    source: int
    file: int
    """Among its source's."""
    windows: int


def entries_of(
    mixture: SourceMixture, tokens: Sequence[Sequence[int]], seq_length: int
) -> list[Entry]:
    """`tokens` holds the sizes of each source's files."""
    places: list[tuple[int, int]] = []
    wanted, room = [], []
    for number, (source, sizes) in enumerate(zip(mixture.sources, tokens, strict=True)):
        if not sum(sizes):
            raise TrainerStops(f"the source {source.name} of the mixture has no tokens")
        passes = int(mixture.requested_tokens * source.ratio) / sum(sizes)
        if len(places) + passes * len(sizes) > limits.BLEND_CORPORA:
            raise SettingError(
                f"The source mixture has over the limit of {limits.BLEND_CORPORA:,} entries: its "
                f"source {source.name} would be read {passes:,.0f} times. Are files missing?"
            )
        while passes > 0:
            for file, size in enumerate(sizes):
                places.append((number, file))
                wanted.append(math.ceil(size * min(passes, 1)))
                room.append(size // seq_length)
            passes -= 1
    taken = [each // seq_length for each in wanted]
    batches = -(-mixture.requested_tokens // mixture.batch_tokens)
    goal = batches * mixture.batch_tokens // seq_length

    def with_room() -> list[int]:
        return [entry for entry in range(len(taken)) if taken[entry] < room[entry]]

    if goal > sum(taken) and with_room():
        each = (goal - sum(taken)) // len(with_room())
        for entry in with_room():
            taken[entry] = min(taken[entry] + each, room[entry])
    by_remainder = sorted(with_room(), key=lambda entry: (wanted[entry] % seq_length, entry))
    for entry in by_remainder[::-1][: max(0, goal - sum(taken))]:
        taken[entry] += 1
    return [Entry(*place, windows) for place, windows in zip(places, taken, strict=True)]
