"""A triage as the app reports it: the verdict, the spike, the skip flag and the suspects."""

from collections.abc import Callable, Iterator
from functools import partial

from batchlens_tui.app.model.dialogs import Line, Report
from batchlens_tui.app.model.rows import Row
from batchlens_tui.app.model.suspects import Suspects
from batchlens_tui.app.model.timeline import SUSPECT, Event, Timeline
from batchlens_tui.app.model.tracks import Tracks
from batchlens_tui.reports import triage as wording

_LISTED = 100
_MARGIN = 10  # Iterations drawn on either side of the range, at least.
_HEIGHT = 5


def report_on(found: Suspects, timeline: Timeline, go: Callable[[int], object]) -> Report:
    """`go` leads to a suspect, by its number."""

    def tick(number: int) -> list[Line]:
        found.ticked ^= {number}
        return lines()

    def lines() -> list[Line]:
        listed = [
            Line(_suspect(found, n), "", partial(go, n), partial(tick, n), is_cut=True)
            for n in range(min(_LISTED, len(found.places)))
        ]
        title = "Suspects" if found.result.evidence else "The oddest windows"
        return [
            *_account(found, timeline),
            *([Line(), Line(title, "strong")] * bool(listed)),
            *listed,
        ]

    heading = f"Triage of {wording.extent(found.incident)}"
    return Report(heading, lines(), lambda: wording.markdown(found.incident, found.chosen))


def _account(found: Suspects, timeline: Timeline) -> Iterator[Line]:
    incident, skip = found.incident, found.skip
    if found.doubt:
        yield Line(found.doubt, "bad strong")
        yield from (Line(f"✗ {each}", "bad") for each in wording.contradictions(incident))
    yield Line(found.verdict, "warn strong" if incident.causes else "good strong")
    yield from map(Line, wording.occasion(incident))
    if timeline.loss and incident.iterations and incident.stream == "train":
        yield Line(picture=partial(_chart, found, timeline))
    causes = wording.causes(incident)
    if causes:
        yield Line(wording.causes_title(incident), "strong")
    yield from map(Line, causes)
    yield from map(Line, wording.next_steps(incident))
    if skip.flag:
        yield Line(f"To skip the ticked batches: {skip.flag}", "accent")
    elif found.result.evidence and not found.ticked:
        yield Line("Nothing is ticked, so there is nothing to skip.", "accent")
    if skip.remark:
        yield Line(skip.remark, "quiet")
    yield from (Line(line, "quiet") for line in wording.evidence(incident))


def _chart(found: Suspects, timeline: Timeline, width: int) -> list[Row]:
    first, last = found.span
    margin = max(_MARGIN, (last - first) // 2)
    span = timeline.fitted(first - margin, last - first + 1 + 2 * margin)
    events = [*timeline.events, *(Event(at, SUSPECT) for at in found.result.standing_out)]
    tracks = Tracks(timeline, span, width, events=events, marked=found.span)
    return [*tracks.loss(_HEIGHT), tracks.event_marks(), tracks.bracket(), tracks.ruler()]


def _suspect(found: Suspects, number: int) -> str:
    suspect = found.result.suspects[number]
    at = suspect.iteration
    when = f"sample {suspect.sample:,}" if at is None else f"iteration {at:,}"
    source = f"{found.view.legend.name(suspect.corpus.prefix)} document {suspect.document:,}"
    box = "[x]" if number in found.ticked else "[ ]"
    return f"{box} {when}  {source}: {suspect.reasons[0].message}"
