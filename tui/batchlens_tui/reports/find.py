"""What `find` found, in words and as JSON."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice

from batchlens.analysis.find import Hit, Sighting
from batchlens.common.arrays import ints
from batchlens.common.phrases import listed
from batchlens.text.vocabulary import Vocabulary, pieces_of

_CONTEXT = 8
_SIGHTINGS_A_BLOCK = 1000
_CUT_CHARACTER = "\ufffd"


def context_of(hit: Hit, vocabulary: Vocabulary | None) -> tuple[str, str, str]:
    """A little before the match, its beginning, and a little after it."""
    length = hit.corpus.length_of(hit.document)
    matched = min(hit.length, 4 * _CONTEXT)
    start, stop = max(0, hit.offset - _CONTEXT), min(length, hit.offset + matched + _CONTEXT)
    tokens = hit.corpus.gather(ints([hit.document]), ints([start]), ints([stop - start]))
    pieces = pieces_of(tokens, vocabulary)
    first, last = hit.offset - start, hit.offset - start + matched
    before, matching, after = map("".join, (pieces[:first], pieces[first:last], pieces[last:]))
    return before.lstrip(_CUT_CHARACTER), matching, after.rstrip(_CUT_CHARACTER)


def sightings(seen: Iterable[Sighting], most: int) -> str:
    return listed(map(_sighting, islice(seen, most + 1)), most)


def _sighting(sighting: Sighting) -> str:
    stream = "" if sighting.stream == "train" else f"{sighting.stream} "
    sample = f"sample {sighting.sample}{'' if sighting.whole else ', in part'}"
    if sighting.iteration is None:
        return f"{stream}{sample}"
    return f"{stream}iteration {sighting.iteration} ({sample})"


def json_of_hit(hit: Hit, first: bool) -> Iterator[str]:
    """Yield blocks of lines. Only what follows can close the hit, with or without a comma."""
    lines = [
        '{\n  "hits": [' if first else "    },",
        "    {",
        f'      "corpus": {json.dumps(str(hit.corpus.prefix))},',
        f'      "document": {hit.document},',
        f'      "offset": {hit.offset},',
        f'      "length": {hit.length},',
        '      "seen": [' if hit.seen else '      "seen": []',
    ]
    count = len(hit.seen)
    for number, sighting in enumerate(hit.seen, 1):
        lines.append(_json_of_sighting(sighting) + ("," if number < count else "\n      ]"))
        if len(lines) >= _SIGHTINGS_A_BLOCK and number < count:
            yield "\n".join(lines)
            lines = []
    yield "\n".join(lines)


def json_ending(hits: int, cut_short: bool) -> str:
    closing = "    }\n  ]," if hits else '{\n  "hits": [],'
    return f'{closing}\n  "stopped_at_max_hits": {json.dumps(cut_short)}\n}}'


def _json_of_sighting(sighting: Sighting) -> str:
    return (
        "        {\n"
        f'          "stream": "{sighting.stream}",\n'
        f'          "sample": {sighting.sample},\n'
        f'          "iteration": {"null" if sighting.iteration is None else sighting.iteration},\n'
        f'          "position": {sighting.position},\n'
        f'          "whole": {"true" if sighting.whole else "false"}\n'
        "        }"
    )
