"""The logged and the predicted wiggles of the loss, on one chart."""

import numpy as np

from batchlens.analysis.confirm import Wiggles
from batchlens.common.arrays import Ints
from batchlens_tui.app.model.chart import Axis, Series, plot
from batchlens_tui.app.model.rows import Row, runs

_HEIGHT, _GUTTER = 8, 8
_COLUMNS_A_LINE = 2  # Any closer, and the two curves could not be told apart.
_LOGGED, _PREDICTED, _BOTH = "accent", "other", "strong"


def wiggle_chart(wiggles: Wiggles, width: int) -> list[Row]:
    """Draw as many of the last lines as fit, side by side although gaps may lie between them."""
    columns = max(2 * _COLUMNS_A_LINE, width - _GUTTER)
    places = np.arange(len(wiggles.iteration))
    axis = Axis(max(1, len(places) - columns // _COLUMNS_A_LINE), len(places) - 1, columns)
    predicted = Series.of(places, wiggles.predicted)
    drawn = plot(Series.of(places, wiggles.logged), axis, _HEIGHT, behind=(predicted,))
    rows = [_legend(axis.count, len(places))]
    for y, (front, back) in enumerate(zip(drawn.glyphs, drawn.behind, strict=True)):
        scale = f"{drawn.scale(y):>{_GUTTER - 1}} "
        rows.append([(scale, "quiet"), *runs(map(_overlaid, front, back))])
    rows.append([(" " * _GUTTER + _ruler(wiggles.iteration, axis), "quiet")])
    return rows


def _legend(shown: int, read: int) -> Row:
    return [
        (" " * _GUTTER, ""),
        ("━ logged", _LOGGED),
        ("  ", ""),
        ("━ predicted", _PREDICTED),
        (f"  {shown} of {read} lines, less their trend", "quiet"),
    ]


def _overlaid(logged: str, predicted: str) -> tuple[str, str]:
    if predicted == " ":
        return logged, _LOGGED
    if logged == " ":
        return predicted, _PREDICTED
    return chr(ord(logged) | ord(predicted)), _BOTH


def _ruler(iterations: Ints, axis: Axis) -> str:
    """Return the iteration at the start of each stretch of consecutive lines."""
    steps = np.diff(iterations)
    starts = (np.flatnonzero(steps > 4 * np.median(steps)) + 1).tolist()
    ruler = ""
    for place in [axis.first, *(start for start in starts if start > axis.first), axis.last]:
        label = f"╵{iterations[place]:,}"
        column = min(axis.column(place), axis.columns - len(label))
        if column > len(ruler) or not ruler:
            ruler = ruler.ljust(column) + label
    return ruler
