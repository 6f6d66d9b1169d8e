"""What `find` found, in words and as JSON."""

import csv
import io
import json
from collections.abc import Iterator, Sequence

from batchlens.analysis.find import Answer, HitGroup, Search, Tally
from batchlens.analysis.find.exposure import Exposure
from batchlens.common.arrays import pieces
from batchlens.common.phrases import counted, shortened
from batchlens.config.settings import STREAMS
from batchlens.run.stream import NEVER

_PARTS_A_BLOCK = 2000
_QUERIES_ON_A_SCREEN = 20
_TEXT_SHOWN, _TEXT_IN_HEADING = 60, 24
_TRUTHS = "false", "true"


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
        if first is None:
            read_by = "unknown" if cut else "-"
        elif answer.first_is_certain:
            read_by = str(first)
        else:
            read_by = f"{first} or earlier"
        rows.append(
            (
                str(number),
                f"{answer.hits:,}{'+' if cut else ''}",
                read_by,
                "-" if clean is None else str(clean),
                shortened(text, _TEXT_SHOWN),
            )
        )
    return rows


def first_read(answer: Answer) -> str:
    among = "First" if answer.first_is_certain else "Among these hits, first"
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


def exposure_rows(answers: Sequence[Answer], exposure: Exposure) -> list[Sequence[str]]:
    """Return a heading and rows. The longer of the two lists runs down the page."""
    iterations = list(map(str, exposure.iterations.tolist()))
    reads = [[f"{count:,}" for count in counts] for counts in exposure.reads.tolist()]
    rows: list[Sequence[str]]
    if len(answers) > len(iterations):
        rows = [("query", *iterations, "text")]
        for number, answer in enumerate(answers):
            rows.append((str(number), *reads[number], shortened(answer.text or "", _TEXT_SHOWN)))
        return rows
    names = [shortened(answer.text or "reads", _TEXT_IN_HEADING) for answer in answers]
    return [("iteration", *names), *zip(iterations, *reads, strict=True)]


def exposure_csv(answers: Sequence[Answer], exposure: Exposure) -> Iterator[str]:
    """Yield a row for each query at each iteration."""
    yield "query,text,iteration,reads\n"
    iterations = exposure.iterations.tolist()
    for number, (answer, counts) in enumerate(zip(answers, exposure.reads, strict=True)):
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        for iteration, reads in zip(iterations, counts.tolist(), strict=True):
            writer.writerow((number, answer.text, iteration, reads))
        yield text.getvalue()


def json_of_hits(group: HitGroup, first: bool) -> Iterator[str]:
    """Yield blocks of lines as `indent=2` lays them out, but many times faster.

    Only what follows can close the last hit, with or without a comma.
    """
    corpus = json.dumps(str(group.hits[0].corpus.prefix))
    sightings = _json_of_sightings(group)
    opening = '{\n  "hits": [' if first else "    },"
    parts = []
    for hit, count in zip(group.hits, group.counts.tolist(), strict=True):
        parts.append(
            f'{opening}\n    {{\n      "corpus": {corpus},\n      "document": {hit.document},\n'
            f'      "offset": {hit.offset},\n      "length": {hit.length},\n'
            f'      "query": {hit.query},\n      "seen": {"[" if count else "[]"}'
        )
        opening = "    },"
        for left in reversed(range(count)):
            parts.append(next(sightings) + ("," if left else "\n      ]"))
            if left and len(parts) >= _PARTS_A_BLOCK:
                yield "\n".join(parts)
                parts = []
        if len(parts) >= _PARTS_A_BLOCK:
            yield "\n".join(parts)
            parts = []
    if parts:
        yield "\n".join(parts)


def _json_of_sightings(group: HitGroup) -> Iterator[str]:
    end = group.logged_until
    for piece in pieces(range(len(group.rows)), _PARTS_A_BLOCK):
        rows = group.rows[piece.start : piece.stop]
        names = "stream", "sample", "iteration", "position", "whole"
        columns = (rows[name].tolist() for name in names)
        for stream, sample, iteration, position, whole in zip(*columns, strict=True):
            when = "null" if iteration == NEVER else iteration
            ran = "null"
            if iteration != NEVER and end is not None:
                ran = _TRUTHS[iteration <= end]
            yield (
                f'        {{\n          "stream": "{STREAMS[stream]}",\n'
                f'          "sample": {sample},\n          "iteration": {when},\n'
                f'          "position": {position},\n          "whole": {_TRUTHS[whole]},\n'
                f'          "ran": {ran}\n        }}'
            )


def json_ending(tally: Tally, exposure: Exposure | None) -> str:
    any_hit = any(answer.hits for answer in tally.answers)
    closing = "    }\n  ]," if any_hit else '{\n  "hits": [],'
    return closing + json.dumps(tally.as_dict(exposure), indent=2).removeprefix("{")
