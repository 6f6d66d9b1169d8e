"""Triage: from a spike to the few windows that stand out."""

import re
from collections.abc import Iterator
from functools import partial

from batchlens.analysis.triage import LEAD_IN, Triage, around, triage
from batchlens.common.phrases import counted
from batchlens.config.kinds import RANGES
from batchlens.run.selection import Selection
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Line, Prompt, Report
from batchlens_tui.app.model.session import Session
from batchlens_tui.app.model.suspects import Suspects
from batchlens_tui.app.model.view import View
from batchlens_tui.reports.triage import loss_at, skip_advice, verdict

_SAMPLES_AHEAD = 1024  # What is examined where there are no iterations.
_LISTED = 100


def here(context: Context) -> None:
    """Triage the spike that the cursor is in, or else the iterations that lead up to it."""
    place, session = context.place, context.state.session
    view, found = place.view, context.state.suspects_in(place.view)
    at = place.row if place.iteration is None else place.iteration
    if found and found.span[0] < found.span[1] and found.span[0] <= at <= found.span[1]:
        _report(context, found)
    elif place.iteration is None or not view.schedule:
        _examine(context, view, at, min(at + _SAMPLES_AHEAD, view.length) - 1, by_samples=True)
    else:
        spikes = session.spikes if session and view.of_training else []
        spans = (around(spike, view.stream) for spike in reversed(spikes))
        lead_in = max(view.schedule.first, at - LEAD_IN), at
        _examine(context, view, *next((s for s in spans if s[0] <= at <= s[1]), lead_in))


def ask(context: Context) -> None:
    def answered(typed: str) -> None:
        try:
            dashed = re.sub(r"\s+(to\s+)?", "-", typed.strip().replace(" - ", "-"))
            ((first, last),) = RANGES.read([dashed])
        except ValueError:
            context.say(f"{typed!r} is not a range, such as 7000-7010", "bad")
        else:
            _examine(context, view, first, last, by_samples=not view.schedule)

    view = context.place.view
    hint = f"{'iterations' if view.schedule else 'samples'}, as 7000-7010"
    context.ask(Prompt("Triage", answered, hint=hint))


def toggle_sorting(context: Context) -> None:
    place, found = context.place, context.state.suspects_in(context.place.view)
    if place.iteration is None:
        context.say("Only a batch can be sorted; z finds unusual samples from here on")
    elif found and place.iteration in found.result.iterations:
        context.state.update(sorting=not context.state.sorting)
    else:
        _examine(context, place.view, place.iteration, place.iteration)


def _examine(context: Context, view: View, first: int, last: int, by_samples: bool = False) -> None:
    def work() -> Suspects:
        if by_samples:
            chosen = Selection.of_samples(view.run, view.stream.name, range(first, last + 1))
        else:
            chosen = Selection.of_iterations(view.run, view.stream.name, first, last)
        result = triage(view.run, view.stream, chosen.reads())
        places = [view.at_sample(each.sample, each.iteration) for each in result.suspects]
        return Suspects(view, (first, last), result, places)

    def examined(found: Suspects) -> None:
        context.state.update(suspects=found, sorting=True)
        if found.places:
            _visit(context, found, 0)
        else:
            context.say(f"{found.phrase}: {verdict(found.result)}", "good")

    context.work(work, examined)


def _visit(context: Context, found: Suspects, number: int) -> None:
    number %= len(found.places)
    context.go(found.places[number])
    context.state.update(next_result=lambda direction: _visit(context, found, number + direction))
    usual = ", no more than is usual" if found.result.verdict == "ordinary" else ""
    where = f"{found.span[0]:,}–{found.span[1]:,}{usual}"
    context.say(
        f"Suspect {number + 1} of {len(found.places):,} in {where} · n next · z report", "accent"
    )


def _report(context: Context, found: Suspects) -> None:
    result = found.result
    lines = [Line(verdict(result), "strong")]
    if result.skip_flag:
        lines.append(Line(skip_advice(result), "accent"))
    if result.skip_remark:
        lines.append(Line(result.skip_remark, "quiet"))
    if by_iteration := list(_by_iteration(context.state.session, result)):
        lines += [Line(), Line("By iteration", "strong"), *by_iteration]
    if by_document := list(_by_document(context, found)):
        lines += [Line(), Line("By document", "strong"), *by_document]
    context.ask(Report(f"Triage of {found.phrase}", lines))


def _by_iteration(session: Session | None, result: Triage) -> Iterator[Line]:
    busy = [(iteration, count) for iteration, count in result.iterations.items() if count]
    for iteration, count in busy[:_LISTED]:
        loss = loss_at(session.curve if session else None, iteration)
        figures = f"{iteration:,}  loss {loss}" if loss else f"{iteration:,}"
        yield Line(f"  {figures}  {counted(count, 'suspect'):<13}{'█' * min(count, 40)}")


def _by_document(context: Context, found: Suspects) -> Iterator[Line]:
    for group in found.result.by_document()[:_LISTED]:
        worst = group[0]
        source = f"{worst.corpus.name} document {worst.document:,}"
        text = f"{source}, {counted(len(group), 'window')}: {worst.reasons[0].message}"
        yield Line(text, go=partial(_visit, context, found, found.result.suspects.index(worst)))
