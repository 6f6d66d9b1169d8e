"""What `find` found, in words."""

from batchlens.analysis.find import Hit, Sighting
from batchlens.common.arrays import ints
from batchlens.common.phrases import listed
from batchlens.text.vocabulary import Vocabulary, pieces_of

_CONTEXT = 8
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


def sightings(seen: list[Sighting], most: int) -> str:
    return listed(map(_sighting, seen), most)


def _sighting(sighting: Sighting) -> str:
    stream = "" if sighting.stream == "train" else f"{sighting.stream} "
    sample = f"sample {sighting.sample}{'' if sighting.whole else ', in part'}"
    if sighting.iteration is None:
        return f"{stream}{sample}"
    return f"{stream}iteration {sighting.iteration} ({sample})"
