"""From alarms to spikes. One event sets off many alarms, so they are gathered in time's order."""

import math
import sys
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from batchlens.analysis.spikes import alarms, onsets
from batchlens.analysis.spikes.alarms import Alarm
from batchlens.analysis.spikes.noise import RECENT, Band, band_of
from batchlens.analysis.spikes.spike import Kind, Spike
from batchlens.common.arrays import Array, Ints
from batchlens.sources.logs.lines import Lines

_NEAR = 3  # Lines between two alarms of one event.
_BRIEF = 12  # Lines. A rise that is over by then is a spike, whatever its shape.
_FOLLOWED = 2000  # Lines in which most losses come back, so that the rest need not be searched.
_FOOT = 64  # Lines before its first alarm in which a divergence may have begun.
_LASTING = 18  # Lines that make a step.
_LOSS_TOO = 0.6  # The share of its margin by which the loss must rise along with the gradient.


@dataclass
class _Event:
    """Its places are numbers of lines."""

    onset: int
    level: float
    margin: float
    last_alarm: int
    back: int
    """The first line at the old level again, or the number of lines if there is none."""
    is_gradient: bool = False
    cut: int = sys.maxsize
    """Where the next event begins, if that is before the loss is back."""
    on_top: list["_Event"] = field(default_factory=list)


def spikes_in(lines: Lines, restarts: Ints, run_length: int) -> list[Spike]:
    """`restarts` are the iterations after which jobs resumed. Every line must have a loss."""
    if not len(lines.iteration):
        return []
    search = _Search(lines, run_length)
    events = search.loss_events(lines.iteration.searchsorted(restarts, "right"))
    events += search.gradient_events(events)
    return [search.spike(event) for event in sorted(events, key=lambda event: event.onset)]


def _without_nan(loss: Array) -> Array:
    """Return the finite losses, or a stand-in if there are none."""
    is_finite = np.isfinite(loss)
    if is_finite.all():
        return loss
    if not is_finite.any():
        return np.zeros(1, loss.dtype)
    return loss[is_finite]


class _Search:
    def __init__(self, lines: Lines, run_length: int) -> None:
        self._lines = lines
        self._loss = lines.loss
        self._count = len(lines.loss)
        finite = _without_nan(lines.loss)
        self._sigmas = alarms.sigmas_for(len(finite), run_length)
        self._band = band_of(finite)
        self._margin = alarms.margins(finite, self._band, self._sigmas)
        if len(finite) < self._count:
            is_finite = np.isfinite(lines.loss)
            following = np.minimum(np.cumsum(is_finite) - is_finite, len(finite) - 1)
            self._band = Band(*(column[following] for column in self._band))
            self._margin = self._margin[following]

    def loss_events(self, firsts: Ints) -> list[_Event]:
        events: list[_Event] = []
        for alarm in sorted(self._alarms(firsts)):
            last = events[-1] if events else None
            if not last:
                events += self._event_at(alarm, earliest=1)
            elif self._is_on_top_of(last, alarm):
                if not last.on_top or alarm.line > last.on_top[-1].back + 1:
                    last.on_top += self._event_at(alarm, earliest=alarm.line - _NEAR)
            elif self._is_another_jump(last, alarm):
                last.last_alarm = min(last.last_alarm, alarm.line - _NEAR)
                last.cut = alarm.line - _NEAR + 1
                events += self._event_at(alarm, earliest=last.cut)
            elif self._continues(last, alarm):
                self._extend(last, alarm)
            elif alarm.width == 1 or alarm.first > min(last.back, last.last_alarm):
                following = self._event_at(alarm, earliest=last.last_alarm + 1)
                if following and alarm.width > 1 and following[0].onset == last.last_alarm + 1:
                    self._extend(last, alarm)  # It has been rising all along.
                else:
                    events += following
        earliest = 1
        for event in list(events):
            if self._kind(event) == "divergence":
                self._move_to_the_foot(event, earliest)
            else:
                events += event.on_top
            earliest = event.last_alarm + 1
        return sorted(events, key=lambda event: event.onset)

    def gradient_events(self, of_loss: list[_Event]) -> list[_Event]:
        """Return the rises of the gradient norm that belong to none of the loss's events."""
        starts = [event.onset - _NEAR for event in of_loss]
        ends = list(accumulate(map(self._end_of_unrest, of_loss), max))
        lines, clear = alarms.gradient_alarms(self._lines.gradient)
        events: list[_Event] = []
        for line, is_clear in zip(lines.tolist(), clear.tolist(), strict=True):
            nearest = bisect_right(starts, line) - 1
            if nearest >= 0 and line <= ends[nearest]:
                continue
            level, margin = float(self._band.level[line]), float(self._margin[line])
            is_alone = bool(self._loss[line] < level + _LOSS_TOO * margin)
            if events and line <= events[-1].last_alarm + _NEAR:
                events[-1].last_alarm = line
                events[-1].back = line + 1
            elif line and np.isinf(self._lines.gradient[line - 1]):
                continue
            elif is_clear or not is_alone:
                events.append(_Event(line, level, margin, line, line + 1, is_alone))
        return events

    def spike(self, event: _Event) -> Spike:
        kind = self._kind(event)
        stop = event.last_alarm + 1
        if kind == "step":
            stop = event.onset + RECENT
        elif not event.is_gradient:
            stop = max(stop, min(event.back, event.cut, stop + _BRIEF))
        during = self._lines.select(slice(event.onset, stop))
        heights = np.nan_to_num(during.gradient) if event.is_gradient else during.loss
        peak = int(heights.argmax())
        iteration = self._lines.iteration
        return Spike(
            onset=int(iteration[event.onset]),
            peak=int(during.iteration[peak]),
            before=int(iteration[event.onset - 1] if event.onset else iteration[0] - 1),
            level=event.level,
            loss=float(during.loss[peak]),
            kind=kind,
            recovered=int(iteration[event.back]) if event.back < self._count else None,
            has_nan_gradient=bool(np.isinf(during.gradient).any()),
        )

    def _alarms(self, firsts: Ints) -> Iterator[Alarm]:
        is_high = self._loss > self._band.level + self._margin
        is_high[0] = False  # There is nothing to compare it with.
        is_nan = np.isinf(self._loss)
        is_high[2:] &= ~(is_nan[2:] & is_nan[1:-1])  # However long it stays NaN, that is one alarm.
        for line in np.flatnonzero(is_high).tolist():
            yield Alarm(line, 1)
        yield from alarms.slow_alarms(self._band, self._sigmas)
        yield from alarms.restart_alarms(self._loss, self._band, firsts)

    def _is_on_top_of(self, event: _Event, alarm: Alarm) -> bool:
        """Return whether this is a brief spike of its own, while the event's loss is raised."""
        if alarm.width > 1 or not event.onset + _BRIEF < alarm.line < event.back:
            return False
        bound = self._band.level[alarm.line] + self._margin[alarm.line] / 2
        return bool((self._loss[alarm.line : alarm.line + _NEAR + 1] <= bound).any())

    def _is_another_jump(self, event: _Event, alarm: Alarm) -> bool:
        """Return whether the loss jumps again, when it had stopped rising but was not yet back."""
        if alarm.width > 1 or not event.onset + _BRIEF < alarm.line < event.back:
            return False
        at_first = self._band.smooth[event.onset + RECENT]
        has_settled = self._band.level[alarm.line] <= at_first + event.margin / 4
        return bool(has_settled and at_first > event.level + event.margin / 2)

    def _continues(self, event: _Event, alarm: Alarm) -> bool:
        if alarm.first > event.last_alarm + max(alarm.width, 2 * _BRIEF):
            return False
        if alarm.width == 1:
            return alarm.line <= max(event.back + 1, event.last_alarm + _NEAR - 1)
        if alarm.line < event.back:
            return True
        # Chance may have brought a line or two down, while the loss as a whole stayed up.
        since = self._loss[max(event.back, alarm.first) : alarm.line + 1]
        least = event.margin * math.sqrt(1 / len(since) + 1 / _BRIEF)
        return len(since) >= RECENT and bool(np.median(since) > event.level + least)

    def _extend(self, event: _Event, alarm: Alarm) -> None:
        event.last_alarm = alarm.line
        if alarm.line >= event.back:
            event.back = self._back_after(alarm, event)

    def _event_at(self, alarm: Alarm, earliest: int) -> list[_Event]:
        """Return the event that an alarm begins, if the loss is really above its old level."""
        onset = self._onset(alarm, earliest)
        level, margin = float(self._band.level[onset]), float(self._margin[onset])
        event = _Event(onset, level, margin, alarm.line, back=onset)
        if not self._rise(alarm, event) > 0:
            return []
        event.back = self._back_after(alarm, event)
        return [event]

    def _rise(self, alarm: Alarm, event: _Event) -> float:
        during = self._loss[max(event.onset, alarm.first) : alarm.line + 1]
        return float(np.sort(during)[len(during) // 2]) - event.level

    def _back_after(self, alarm: Alarm, event: _Event) -> int:
        if alarm.width == 1:
            return self._back(alarm.line, event.level + event.margin / 2, self._loss)
        # Single lines say little here, so some lines' mean must lose three quarters of the rise.
        bound = event.level + self._rise(alarm, event) / 4
        return self._back(alarm.line, bound, self._band.smooth, max(RECENT, alarm.width // 2))

    def _onset(self, alarm: Alarm, earliest: int) -> int:
        if alarm.is_restart:
            return alarm.first
        onset = alarm.line
        if alarm.width > 1:
            onset = self._bend(earliest, alarm.line, 2 * alarm.width, after=alarm.width // 4)
        elif self._margin[onset] > 0:
            noise = self._margin[onset] / min(self._sigmas, 6)
            before = self._loss[max(earliest, onset - 2 * _BRIEF) : onset]
            # In a falling curve the earlier lines are high too, so each has its own level.
            levels = np.maximum(self._band.level[onset - len(before) : onset], self._lowest(onset))
            onset -= onsets.lead_in((before - levels) / noise)
        lead = onsets.gradient_lead_in(self._lines.gradient[max(0, onset - 32) : onset])
        return max(min(earliest, onset), onset - lead)

    def _move_to_the_foot(self, event: _Event, earliest: int) -> None:
        """The lines after the first alarm show better where a long rise began."""
        span = min(event.last_alarm - event.onset, _FOOT)
        was_sudden = self._band.smooth[event.onset + 1] > event.level + 2 * event.margin
        if span > 2 * _BRIEF and not was_sudden:
            event.onset = self._bend(earliest, event.onset, _FOOT, after=span)
            event.level = float(self._band.level[event.onset])

    def _bend(self, earliest: int, latest: int, reach: int, after: int) -> int:
        """Return the line, at most `reach` before `latest`, at which the curve bends upwards."""
        start = max(0, latest - 2 * max(reach, 4 * RECENT))
        around = slice(start, latest + 1 + after)
        # Spikes nearby would pull the fit towards themselves.
        smooth, slack = self._band.smooth[around], self._margin[latest] / 2
        tamed = np.clip(self._loss[around], smooth - slack, smooth + slack)
        first = min(latest, max(earliest, start + RECENT, latest - reach))
        return start + onsets.bend(tamed, first - start, latest - start)

    def _lowest(self, line: int) -> float:
        return float(self._band.level[max(0, line - _BRIEF) : line + 1].min())

    def _back(self, start: int, bound: float, values: Array, lines: int = 1) -> int:
        """Return the first line after `start` from which some lines' mean is down to a bound."""
        for reach in (_BRIEF + lines, _FOLLOWED, self._count):
            ahead = values[start + 1 : start + 1 + reach]
            if 1 < lines <= len(ahead):
                ahead = np.convolve(ahead, np.full(lines, 1 / lines), "valid")
            is_down = ahead <= bound
            if is_down.any():
                return start + 1 + int(is_down.argmax())
        return self._count

    def _end_of_unrest(self, event: _Event) -> int:
        """Return the last line at which a high gradient norm is part of this event."""
        if self._kind(event) == "divergence" or np.isinf(self._loss[event.last_alarm]):
            return event.back + RECENT
        peak = event.onset + int(self._loss[event.onset : event.last_alarm + 1].argmax())
        if self._kind(event) == "step":
            peak = event.onset
        return min(event.back, peak + _BRIEF) + RECENT

    def _kind(self, event: _Event) -> Kind:
        if event.is_gradient:
            return "gradient"
        stop = min(event.back, event.cut, event.last_alarm + 2 * _BRIEF)
        rises = self._loss[event.onset : stop] - event.level
        never_back = event.back == self._count
        if never_back and len(rises) > _NEAR and rises[-1] == rises.max() > 2 * rises[0]:
            return "divergence"
        if never_back and len(rises) > _NEAR and np.isinf(rises[-1]):
            return "divergence"
        if len(rises) < _BRIEF:
            return "spike"
        first = np.median(rises[:RECENT])
        last = np.median(rises[-_BRIEF:])
        if never_back and last > 2 * first and last > rises.max() / 3:
            return "divergence"
        if len(rises) < _LASTING and not never_back:
            return "spike"
        later = np.median(rises[RECENT : 3 * _BRIEF])
        crest = self._band.smooth[event.onset : stop][: 4 * _BRIEF].max() - event.level
        highest = max(rises[:_BRIEF].max() - 0.75 * event.margin, crest - event.margin / 2)
        stays_up = later > 0.75 * max(highest, first - event.margin / 2)
        is_sudden = first > max(0.6 * highest, 0.7 * np.median(rises))
        return "step" if stays_up and is_sudden else "spike"
