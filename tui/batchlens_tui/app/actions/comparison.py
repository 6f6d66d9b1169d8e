"""Ctrl+T in the settings form: whether the open run keeps its order with the edits."""

from collections.abc import Callable
from threading import Event

from batchlens.analysis.compare import Comparison, compare_with_changes
from batchlens.errors import SettingError, explain
from batchlens.run.segment import Segment
from batchlens.sources.arguments import Arguments
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Line, Report, Typed
from batchlens_tui.app.model.form import Filling, edits, with_edits
from batchlens_tui.reports.compare import details, verdict


def start(
    context: Context, segment: Segment, typed: Typed, ended: Callable[[str], object]
) -> Callable[[], None]:
    """Compare in the background, and return a way to stop. `ended` is told of any problem."""
    stopped = Event()

    def work() -> Comparison:
        changes = edits(Filling.of_config(segment.config).typed, typed)
        if not changes:
            raise SettingError("Change a setting first: these are the open run's")
        return compare_with_changes(segment.run, with_edits(Arguments(), changes), segment)

    def done(result: Comparison) -> None:
        if not stopped.is_set():
            ended("")
            context.ask(_report(result))

    def failed(error: Exception) -> None:
        if not stopped.is_set():
            ended(explain(error))

    def stop() -> None:
        stopped.set()
        if not context.worker.is_writing:  # Cancelling would give up the file too.
            context.worker.cancel()

    context.worker.submit("compare", work, done, failed)
    return stop


def _report(result: Comparison) -> Report:
    lines = [Line(verdict(result), "good" if result.first_difference is None else "bad"), Line()]
    return Report("Compare the open run with the edits", [*lines, *map(Line, details(result))])
