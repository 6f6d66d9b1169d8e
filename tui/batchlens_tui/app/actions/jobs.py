"""`J`: the run's jobs, and the line that ends in one of them."""

from functools import partial

from batchlens.sources.logs.logged_job import LoggedJob
from batchlens_tui.app.actions import runs
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Line, Report
from batchlens_tui.reports import jobs as wording
from batchlens_tui.terminal import table_lines


def show(context: Context) -> None:
    workspace = context.state.workspace
    log = workspace.run.log if workspace else None
    if not log:
        context.say("Jobs need a training log or TensorBoard event files")
        return
    if not log.complete:
        context.say("The log is still being read")
        return
    rows = [wording.row(log, job) for job in log.jobs]
    heading, *texts = table_lines([wording.COLUMNS, *rows], [0])
    shown = {leg.job for leg in log.line}
    lines = [Line(heading, "quiet", is_cut=True)]
    for job, text in zip(log.jobs, texts, strict=True):
        style = "" if job in shown else "quiet"
        lines.append(Line(text, style, partial(_follow, context, job), is_cut=True))
    context.ask(Report("Jobs · Enter follows one's line", lines))


def _follow(context: Context, job: LoggedJob) -> None:
    log = context.workspace.run.log
    is_kept = log and job.reached <= log.kept_until(job.number)
    said = partial(context.say, f"Job {job.number} begins here", "accent")
    runs.follow_line(context, None if is_kept else job.number, job.resumed_after + 1, said)
