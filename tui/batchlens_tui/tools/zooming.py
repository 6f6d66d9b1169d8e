"""Spikes and triage: from the loss curve to the few windows that stand out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from batchlens.analysis.triage import LEAD_IN, Suspect, Triage, around, triage
from batchlens.phrases import counted
from batchlens.selection import Selection
from batchlens.values import RANGES
from batchlens_tui import reports
from batchlens_tui.model.session import Session
from batchlens_tui.model.view import Place, View
from batchlens_tui.panels.bars import Prompt
from batchlens_tui.screens.report import Line, Report

if TYPE_CHECKING:
    from batchlens_tui.screens.browser import Browser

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
    by_sample: dict[int, Suspect] = field(default_factory=dict)


class Zoom:
    def __init__(self, browser: "Browser") -> None:
        self._browser = browser
        self._found: _Findings | None = None
        self._sorting = False
        self._spike_shown = 0

    # What the panels ask.

    def suspects_in(self, view: View) -> Mapping[int, Suspect]:
        return self._found.by_sample if self._found and self._found.view is view else {}

    def highlight_at(self, place: Place) -> range:
        if self._found and place in self._found.places:
            return self._found.result.suspects[self._found.places.index(place)].reasons[0].span
        return range(0)

    def sorts(self, place: Place) -> bool:
        found = self._found
        return bool(
            self._sorting
            and found
            and found.view is place.view
            and found.result.iterations.get(place.iteration or -1)
        )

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
        ahead = [
            spike for spike in session.spikes[::direction] if (spike.onset - here) * direction > 0
        ]
        spike = (ahead or session.spikes[::direction])[0]
        self._spike_shown, view = spike.onset, browser.opener.train_view
        if view and view.timetable:
            browser.go_to(str(spike.onset), view)
        peak = f"{spike.loss:.3f}" if np.isfinite(spike.loss) else "NaN"
        number = f"Spike {session.spikes.index(spike) + 1} of {len(session.spikes)}"
        onward = (
            "z zooms in" if view and view.timetable else "Going there needs the run's settings: o"
        )
        browser.status.say(
            f"{number}: loss {spike.level:.3f} to {peak} at {spike.peak:,}. {onward}", "accent"
        )

    def here(self) -> None:
        """The spike that the cursor is in, or else the iterations that lead up to the cursor."""
        if not (place := self._browser.place):
            return
        found, at = self._found, place.row if place.iteration is None else place.iteration
        if (
            found
            and found.view is place.view
            and found.span[0] <= at <= found.span[1]
            and found.span[0] < found.span[1]
        ):
            self._report(found)
        elif place.iteration is None or not place.view.timetable:
            self._examine(
                place.view,
                place.row,
                min(place.row + _SAMPLES_AHEAD, place.view.length) - 1,
                by_samples=True,
            )
        else:
            session = self._browser.opener.session
            spans = [
                around(spike, place.view.stream)
                for spike in (
                    session.spikes if session and place.view.stream.name == "train" else ()
                )
            ]
            span = next((s for s in reversed(spans) if s[0] <= at <= s[1]), None)
            self._examine(
                place.view, *(span or (max(place.view.timetable.first, at - LEAD_IN), at))
            )

    def ask(self) -> None:
        def answered(typed: str) -> None:
            try:
                ((first, last),) = RANGES.read(
                    [re.sub(r"\s+(to\s+)?", "-", typed.strip().replace(" - ", "-"))]
                )
            except ValueError:
                self._browser.status.say(f"{typed!r} is not a range, such as 7000-7010", "bad")
            else:
                self._examine(view, first, last, by_samples=not view.timetable)

        if self._browser.place:
            view = self._browser.place.view
            self._browser.status.ask(
                Prompt(
                    "Zoom in on",
                    answered,
                    hint=f"{'iterations' if view.timetable else 'samples'}, as 7000-7010",
                )
            )

    def toggle_sorting(self) -> None:
        if not (place := self._browser.place) or place.iteration is None:
            self._browser.status.say(
                "Only a batch can be sorted; z finds the unusual samples from here on"
            )
        elif (
            self._found
            and self._found.view is place.view
            and place.iteration in self._found.result.iterations
        ):
            self._sorting = not self._sorting
            self._browser.redraw()
        else:
            self._examine(place.view, place.iteration, place.iteration)

    def _examine(self, view: View, first: int, last: int, by_samples: bool = False) -> None:
        def work() -> _Findings:
            name = view.stream.name
            chosen = (
                Selection.of_samples(view.run, name, range(first, last + 1))
                if by_samples
                else Selection.of_iterations(view.run, name, first, last)
            )
            result = triage(view.run, view.stream, chosen.reads())
            places = [
                view.at_sample(suspect.sample, suspect.iteration) for suspect in result.suspects
            ]
            return _Findings(
                view,
                (first, last),
                result,
                places,
                by_sample={s.sample: s for s in reversed(result.suspects)},
            )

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
            browser.status.say(
                f"{found.span[0]:,} to {found.span[1]:,}: {reports.triage_verdict(found.result)}",
                "good",
            )

    def _visit(self, number: int) -> None:
        found = self._found
        assert found
        found.current = number % len(found.places)
        self._browser.go(found.places[found.current])
        self._browser.next_result = lambda direction: self._visit(found.current + direction)
        usual = (
            ""
            if found.result.standing_out or not found.result.iterations
            else ", no more than is usual"
        )
        self._browser.status.say(
            f"Suspect {found.current + 1} of {len(found.places):,} in "
            f"{found.span[0]:,}–{found.span[1]:,}{usual} · n next · z report",
            "accent",
        )

    def _report(self, found: _Findings) -> None:
        result, session = found.result, self._browser.opener.session
        lines = [Line(reports.triage_verdict(result), "strong")]
        lines += (
            [Line(f"To skip these batches: {result.skip_flag}", "accent")]
            if result.skip_flag
            else []
        )
        lines += [Line(result.skip_remark, "quiet")] if result.skip_remark else []
        if busy := [(i, count) for i, count in result.iterations.items() if count][:_LISTED]:
            lines += [Line(), Line("By iteration", "strong")]
            for iteration, count in busy:
                loss = reports.loss_at(session.curve if session else None, iteration)
                figures = f"{iteration:,}  " + f"loss {loss}  " * bool(loss)
                bar = "█" * min(count, 40)
                lines.append(Line(f"  {figures}{counted(count, 'suspect'):<13}{bar}"))
        lines += [Line(), Line("By document", "strong")] * bool(result.suspects)
        for group in result.by_document()[:_LISTED]:
            worst = group[0]
            text = (
                f"{worst.corpus.name} document {worst.document:,}, "
                f"{counted(len(group), 'window')}: {worst.reasons[0].message}"
            )
            lines.append(Line(text, go=partial(self._visit, result.suspects.index(worst))))
        self._browser.app.push_screen(
            Report(f"Triage of {found.span[0]:,} to {found.span[1]:,}", lines)
        )


def _why_no_spike(session: Session | None) -> str:
    if session and session.unfinished:
        return "The log is still being read"
    return "The log shows no spike" if session and session.curve else "Spikes need a training log"
