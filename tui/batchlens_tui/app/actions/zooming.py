"""Spikes and triage: from the loss curve to the few windows that stand out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from batchlens.analysis.triage import LEAD_IN, Suspect, Triage, around, triage
from batchlens.common.phrases import counted
from batchlens.config.kinds import RANGES
from batchlens.run.selection import Selection
from batchlens_tui.app.model.session import Session
from batchlens_tui.app.model.view import Place, View
from batchlens_tui.app.panels.status import Prompt
from batchlens_tui.app.screens.report import Line, ReportDialog
from batchlens_tui.reports.triage import loss_at, skip_advice, verdict

if TYPE_CHECKING:
    from batchlens_tui.app.screens.browser import Browser

_SAMPLES_AHEAD = 1024  # What is examined where there are no iterations.
_LISTED = 100


@dataclass
class _Findings:
    view: View
    span: tuple[int, int]
    result: Triage
    places: list[Place]
    """Of the suspects, worst first."""
    current: int = 0

    @cached_property
    def by_sample(self) -> dict[int, Suspect]:
        return {suspect.sample: suspect for suspect in reversed(self.result.suspects)}

    @property
    def phrase(self) -> str:
        return f"{self.span[0]:,} to {self.span[1]:,}"


class Zoom:
    def __init__(self, browser: "Browser") -> None:
        self._browser = browser
        self._found: _Findings | None = None
        self._sorting = False
        self._spike_shown = 0

    # What the panels ask.

    def suspects_in(self, view: View) -> Mapping[int, Suspect]:
        return found.by_sample if (found := self._found_in(view)) else {}

    def highlight_at(self, place: Place) -> range:
        if self._found and place in self._found.places:
            return self._found.result.suspects[self._found.places.index(place)].reasons[0].span
        return range(0)

    def sorts(self, place: Place) -> bool:
        found = self._found_in(place.view)
        return bool(self._sorting and found and found.result.iterations.get(place.iteration or -1))

    def order_of(self, place: Place) -> Sequence[int]:
        if not (self._found and self.sorts(place)):
            return range(place.size)
        worst = [p.row for p in self._found.places if p.iteration == place.iteration]
        return list(dict.fromkeys([*worst, *range(place.size)]))

    # The keys.

    def go_to_spike(self, direction: int) -> None:
        browser, session = self._browser, self._browser.opener.session
        if not session or not session.spikes:
            browser.status.say(_why_no_spike(session))
            return
        here = (browser.place and browser.place.iteration) or self._spike_shown
        ahead = [s for s in session.spikes[::direction] if (s.onset - here) * direction > 0]
        spike = (ahead or session.spikes[::direction])[0]
        self._spike_shown, view = spike.onset, browser.opener.train_view
        onward = "Going there needs the run's settings: o"
        if view and view.schedule:
            browser.go_to(str(spike.onset), view)
            onward = "z zooms in"
        peak = f"{spike.loss:.3f}" if np.isfinite(spike.loss) else "NaN"
        number = f"Spike {session.spikes.index(spike) + 1} of {len(session.spikes)}"
        rise = f"loss {spike.level:.3f} to {peak} at {spike.peak:,}"
        browser.status.say(f"{number}: {rise}. {onward}", "accent")

    def here(self) -> None:
        """The spike that the cursor is in, or else the iterations that lead up to the cursor."""
        if not (place := self._browser.place):
            return
        view, found = place.view, self._found_in(place.view)
        at = place.row if place.iteration is None else place.iteration
        if found and found.span[0] < found.span[1] and found.span[0] <= at <= found.span[1]:
            self._report(found)
        elif place.iteration is None or not view.schedule:
            self._examine(view, at, min(at + _SAMPLES_AHEAD, view.length) - 1, by_samples=True)
        else:
            lead_in = max(view.schedule.first, at - LEAD_IN), at
            self._examine(view, *(self._spike_around(view, at) or lead_in))

    def ask(self) -> None:
        def answered(typed: str) -> None:
            try:
                dashed = re.sub(r"\s+(to\s+)?", "-", typed.strip().replace(" - ", "-"))
                ((first, last),) = RANGES.read([dashed])
            except ValueError:
                self._browser.status.say(f"{typed!r} is not a range, such as 7000-7010", "bad")
            else:
                self._examine(view, first, last, by_samples=not view.schedule)

        if self._browser.place:
            view = self._browser.place.view
            hint = f"{'iterations' if view.schedule else 'samples'}, as 7000-7010"
            self._browser.status.ask(Prompt("Zoom in on", answered, hint=hint))

    def toggle_sorting(self) -> None:
        browser = self._browser
        if not (place := browser.place) or place.iteration is None:
            browser.status.say("Only a batch can be sorted; z finds unusual samples from here on")
        elif (found := self._found_in(place.view)) and place.iteration in found.result.iterations:
            self._sorting = not self._sorting
            browser.redraw()
        else:
            self._examine(place.view, place.iteration, place.iteration)

    def _found_in(self, view: View) -> _Findings | None:
        return self._found if self._found and self._found.view is view else None

    def _spike_around(self, view: View, iteration: int) -> tuple[int, int] | None:
        session = self._browser.opener.session
        spikes = session.spikes if session and view.of_training else []
        spans = (around(spike, view.stream) for spike in reversed(spikes))
        return next((span for span in spans if span[0] <= iteration <= span[1]), None)

    def _examine(self, view: View, first: int, last: int, by_samples: bool = False) -> None:
        def work() -> _Findings:
            if by_samples:
                chosen = Selection.of_samples(view.run, view.stream.name, range(first, last + 1))
            else:
                chosen = Selection.of_iterations(view.run, view.stream.name, first, last)
            result = triage(view.run, view.stream, chosen.reads())
            places = [view.at_sample(each.sample, each.iteration) for each in result.suspects]
            return _Findings(view, (first, last), result, places)

        self._browser.work(work, self._examined)

    def _examined(self, found: _Findings) -> None:
        browser = self._browser
        self._found, self._sorting = found, True
        browser.navigation.curve.suspects = found.result.iterations
        browser.navigation.curve.refresh()
        if found.places:
            self._visit(0)
        else:
            browser.redraw()
            browser.status.say(f"{found.phrase}: {verdict(found.result)}", "good")

    def _visit(self, number: int) -> None:
        found = self._found
        assert found
        found.current = number % len(found.places)
        self._browser.go(found.places[found.current])
        self._browser.next_result = lambda direction: self._visit(found.current + direction)
        usual = ", no more than is usual" if found.result.is_ordinary else ""
        self._browser.status.say(
            f"Suspect {found.current + 1} of {len(found.places):,} in "
            f"{found.span[0]:,}–{found.span[1]:,}{usual} · n next · z report",
            "accent",
        )

    def _report(self, found: _Findings) -> None:
        result = found.result
        lines = [Line(verdict(result), "strong")]
        if result.skip_flag:
            lines.append(Line(skip_advice(result), "accent"))
        if result.skip_remark:
            lines.append(Line(result.skip_remark, "quiet"))
        if by_iteration := list(self._by_iteration(result)):
            lines += [Line(), Line("By iteration", "strong"), *by_iteration]
        if by_document := list(self._by_document(result)):
            lines += [Line(), Line("By document", "strong"), *by_document]
        self._browser.app.push_screen(ReportDialog(f"Triage of {found.phrase}", lines))

    def _by_iteration(self, result: Triage) -> Iterator[Line]:
        session = self._browser.opener.session
        busy = [(iteration, count) for iteration, count in result.iterations.items() if count]
        for iteration, count in busy[:_LISTED]:
            loss = loss_at(session.curve if session else None, iteration)
            figures = f"{iteration:,}  loss {loss}" if loss else f"{iteration:,}"
            yield Line(f"  {figures}  {counted(count, 'suspect'):<13}{'█' * min(count, 40)}")

    def _by_document(self, result: Triage) -> Iterator[Line]:
        for group in result.by_document()[:_LISTED]:
            worst = group[0]
            source = f"{worst.corpus.name} document {worst.document:,}"
            text = f"{source}, {counted(len(group), 'window')}: {worst.reasons[0].message}"
            yield Line(text, go=partial(self._visit, result.suspects.index(worst)))


def _why_no_spike(session: Session | None) -> str:
    if session and session.unfinished:
        return "The log is still being read"
    return "The log shows no spike" if session and session.curve else "Spikes need a training log"
