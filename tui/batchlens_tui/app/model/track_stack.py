"""The timeline's tracks, one above the other, each with its share of the height."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from batchlens_tui.app.model.chart import Series
from batchlens_tui.app.model.legend import Legend
from batchlens_tui.app.model.rows import Row
from batchlens_tui.app.model.tracks import GUTTER, Tracks

_SHARE_OF_LOSS = 0.45  # Of the height, at least.
_ROOMY = 28


@dataclass
class _Track:
    draw: Callable[[int], list[Row]]
    least: int
    wanted: int
    rows: int = 0


def stacked(tracks: Tracks, legend: Legend, height: int, why_no_loss: str) -> list[Row]:
    above = [tracks.figures()]
    below = [tracks.event_marks(), tracks.bracket(), tracks.ruler(), tracks.key()]
    room = height - len(above) - len(below)
    has_loss = bool(tracks.timeline.loss or tracks.other_loss)
    others = _small_tracks(tracks, legend, height)
    spare = room - (round(_SHARE_OF_LOSS * height) if has_loss else 3)
    for track in others:
        if track.least <= spare:
            track.rows = track.least
            spare -= track.least
    for track in others:
        if track.rows and track.wanted - track.rows <= spare:
            spare -= track.wanted - track.rows
            track.rows = track.wanted
    drawn = []
    for track in others:
        if track.rows:
            drawn += track.draw(track.rows)
    if has_loss:
        return [*above, *tracks.loss(max(1, room - len(drawn))), *drawn, *below]
    return [*above, [], [(" " * GUTTER + why_no_loss, "quiet")], [], *drawn, *below]


def _small_tracks(tracks: Tracks, legend: Legend, height: int) -> list[_Track]:
    """Return those that have something to show, the most important first."""
    timeline = tracks.timeline
    tall = 1 + height // 10 if height >= _ROOMY else 1
    low = 3 if height >= _ROOMY else 1

    def curve(name: str, series: Series, style: str, wanted: int) -> list[_Track]:
        if series.is_constant:
            return []
        return [_Track(partial(tracks.named_curve, name, series, style), 1, wanted)]

    found = []
    if tracks.difference:
        found.append(_Track(tracks.difference_curve, 3, max(4, tall + 1)))
    if tracks.reads:
        found += curve("reads", tracks.reads, "warn", max(3, tall))
    found += curve("grad", timeline.gradient, "good", tall)
    found += curve("lr", timeline.learning_rate, "rule", low)
    found += curve("step", timeline.step_seconds, "quiet", low)
    if len({batches.size for batches in timeline.schedule.ranges}) > 1:
        found.append(_Track(lambda _: [tracks.batch_sizes()], 1, 1))
    mixtures = list(timeline.mixtures.values())
    changes = any(weights != mixtures[0] for weights in mixtures)
    is_blend = any(len(weights) > 1 for weights in mixtures)

    def mixture(rows: int) -> list[Row]:
        return [*tracks.mixture(rows - 1, legend), tracks.weights(legend)]

    if changes and timeline.loss:
        found.append(_Track(mixture, 2, max(2, tall)))
    elif changes or (is_blend and not timeline.loss):  # Without a log there is room to spare.
        found.append(_Track(mixture, 2, 1 + min(12, height // 3)))
    return found
