"""What `find` found, in words and as JSON."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice

from batchlens.analysis.find import Answer, Hit, Search, Sighting, Tally
from batchlens.common.arrays import ints
from batchlens.common.escapes import escape
from batchlens.common.phrases import counted
from batchlens.text.vocabulary import Vocabulary, pieces_of

_CONTEXT = 8
_SIGHTINGS_A_BLOCK = 1000
_SIGHTINGS_SHOWN = 20
_READ_WIDTH = 34
_QUERIES_ON_A_SCREEN = 20
_TEXT_SHOWN = 60
_CUT_CHARACTER = "\ufffd"


def context_of(hit: Hit, vocabulary: Vocabulary | None) -> tuple[str, str, str]:
    """A little before the match, its beginning, and a little after it."""
    length = hit.corpus.length_of(hit.document)
    matched = min(hit.length, 4 * _CONTEXT)
    start = max(0, hit.offset - _CONTEXT)
    stop = min(length, hit.offset + matched + _CONTEXT)
    tokens = hit.corpus.gather(ints([hit.document]), ints([start]), ints([stop - start]))
    pieces = pieces_of(tokens, vocabulary)
    first, last = hit.offset - start, hit.offset - start + matched
    before, matching, after = map("".join, (pieces[:first], pieces[first:last], pieces[last:]))
    return before.lstrip(_CUT_CHARACTER), matching, after.rstrip(_CUT_CHARACTER)


class HitTable:
    """A row for each hit. The widths are fixed at the start, so that rows print as they come."""

    def __init__(self, search: Search) -> None:
        self._run = search.run
        corpora = search.corpora()
        self._corpus_width = max(len("corpus"), *(len(str(each.prefix)) for each in corpora))
        self._document_width = max(len("document"), *(len(str(len(each))) for each in corpora))

    @property
    def heading(self) -> str:
        return self._row("corpus", "document", "offset", "read in", "text")

    def rows(self, hit: Hit) -> str:
        """Return the hit's row, and one more for each further time that it was read."""
        first, *others = list(map(_sighting, islice(hit.seen, _SIGHTINGS_SHOWN))) or ["never read"]
        if len(hit.seen) > _SIGHTINGS_SHOWN:
            others.append(f"and {len(hit.seen) - _SIGHTINGS_SHOWN:,} more")
        text = escape("".join(context_of(hit, self._run.text.vocabulary)))
        row = self._row(str(hit.corpus.prefix), str(hit.document), str(hit.offset), first, text)
        return "\n".join([row, *(self._row("", "", "", read, "") for read in others)])

    def _row(self, corpus: str, document: str, offset: str, read: str, text: str) -> str:
        place = f"{corpus:<{self._corpus_width}}  {document:>{self._document_width}}  {offset:>7}"
        when = f"{read:<{_READ_WIDTH}}  " if self._run.plan.is_training_run else ""
        return f"  {place}  {when}{text}".rstrip()


def _sighting(sighting: Sighting) -> str:
    stream = "" if sighting.stream == "train" else f"{sighting.stream} "
    sample = f"sample {sighting.sample}{'' if sighting.whole else ', in part'}"
    if sighting.iteration is None:
        return f"{stream}{sample}"
    planned = "not reached: " if sighting.ran is False else ""
    return f"{planned}{stream}iteration {sighting.iteration} ({sample})"


def answer_rows(tally: Tally) -> list[Sequence[str]]:
    """Return a heading, and a row for each query."""
    answers = tally.answers
    rows: list[Sequence[str]] = [
        ("query", "hits", "first iteration", "last clean checkpoint", "text")
    ]
    numbered = list(enumerate(answers))
    if len(numbered) > _QUERIES_ON_A_SCREEN:  # Those with hits must not scroll out of sight.
        numbered.sort(key=lambda pair: pair[1].hits > 0)
    for number, answer in numbered:
        cut = answer.stopped_at_max_hits or bool(tally.missing.shards)
        text = answer.text or ""
        first, clean = answer.read_by_iteration, answer.last_clean_checkpoint
        is_certain = answer.first_iteration and not answer.stopped_at_max_hits
        doubt = "" if is_certain else " or earlier"
        rows.append(
            (
                str(number),
                f"{answer.hits:,}{'+' if cut else ''}",
                ("unknown" if cut else "-") if first is None else f"{first}{doubt}",
                "-" if clean is None else str(clean),
                text[:_TEXT_SHOWN] + ("…" if len(text) > _TEXT_SHOWN else ""),
            )
        )
    return rows


def first_read(answer: Answer) -> str:
    is_certain = answer.first_iteration and not answer.stopped_at_max_hits
    among = "First" if is_certain else "Among these hits, first"
    clean = answer.last_clean_checkpoint
    saved = "" if clean is None else f" The last checkpoint before that is of iteration {clean}."
    return f"{among} trained on in iteration {answer.read_by_iteration}.{saved}"


def caveats(search: Search, answers: Sequence[Answer]) -> Iterator[str]:
    """Yield the reasons for which a text may have been read before its first iteration."""
    if not search.run.plan.is_training_run:
        return
    cut = sum(answer.stopped_at_max_hits for answer in answers)
    if cut:
        which = "" if len(answers) == 1 else f" for {counted(cut, 'query', 'queries')}"
        yield (
            f"--max-hits cut the search short{which}. Hits come in stored order, so one that was "
            "left out may have been read earlier: give --max-hits 0 to be sure"
        )
    if search.iterations and search.iterations[0] > 1:
        yield f"Iterations before {search.iterations[0]} were not searched"
    if search.streams and "train" not in search.streams:
        yield "The train stream was not searched"


def count(answers: Sequence[Answer]) -> str:
    hits = counted(sum(answer.hits for answer in answers), "hit")
    if len(answers) > 1:
        found = sum(answer.hits > 0 for answer in answers)
        return f"{hits}, for {found:,} of {len(answers):,} queries"
    return hits + (
        ", where --max-hits stopped the search" if answers[0].stopped_at_max_hits else ""
    )


# These lay a flat object out as `indent=2` would at its depth, and are many times faster.
_HIT_FIELDS = json.JSONEncoder(separators=(",\n      ", ": "))
_SIGHTING_FIELDS = json.JSONEncoder(separators=(",\n          ", ": "))


def json_of_hit(hit: Hit, first: bool) -> Iterator[str]:
    """Yield blocks of lines. Only what follows can close the hit, with or without a comma."""
    lines = [
        '{\n  "hits": [' if first else "    },",
        "    {",
        f"      {_HIT_FIELDS.encode(hit.place_as_dict())[1:-1]},",
        '      "seen": [' if hit.seen else '      "seen": []',
    ]
    total = len(hit.seen)
    for number, sighting in enumerate(hit.seen, 1):
        fields = _SIGHTING_FIELDS.encode(sighting.as_dict())[1:-1]
        closing = "," if number < total else "\n      ]"
        lines.append(f"        {{\n          {fields}\n        }}{closing}")
        if len(lines) >= _SIGHTINGS_A_BLOCK and number < total:
            yield "\n".join(lines)
            lines = []
    yield "\n".join(lines)


def json_ending(tally: Tally) -> str:
    any_hit = any(answer.hits for answer in tally.answers)
    closing = "    }\n  ]," if any_hit else '{\n  "hits": [],'
    return closing + json.dumps(tally.as_dict(), indent=2).removeprefix("{")
