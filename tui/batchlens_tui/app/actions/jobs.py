"""`J`: the tree of the run's jobs, and the line that ends in one of them."""

from functools import partial

from batchlens.analysis.differences import Differences, differences_of_jobs
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.logs.training_log import TrainingLog
from batchlens_tui.app.actions import runs
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Line, Report
from batchlens_tui.app.model.job_tree import tree_rows
from batchlens_tui.reports import jobs as wording
from batchlens_tui.reports.compare import changes
from batchlens_tui.reports.triage import failure_phrase
from batchlens_tui.terminal import table_lines

_MOST_CHANGES = 5


def show(context: Context) -> None:
    workspace = context.state.workspace
    log = workspace.run.log if workspace else None
    if not (workspace and log):
        context.say("Jobs need a training log or TensorBoard event files")
        return
    if not log.complete:
        context.say("The log is still being read")
        return

    def work() -> dict[LoggedJob, Differences]:
        return {job: differences_of_jobs(workspace.run.inputs, job) for job in log.jobs}

    context.work(work, partial(_list, context, log))


def _list(context: Context, log: TrainingLog, differences: dict[LoggedJob, Differences]) -> None:
    rows = tree_rows(log)
    shown = {leg.job for leg in log.line}
    table = [("job", "iterations", "fate", "log")]
    for row in rows:
        job = row.job
        mark = "●" if job in shown else "○"
        fate = wording.fate(log, job)
        if job.final_failure:
            fate += f", ends in {failure_phrase(job.final_failure)}"
        table.append(
            (f"{row.lead}{mark} {job.number}", wording.iterations(job), fate, job.path.name)
        )
    heading, *texts = table_lines(table)
    indent = heading.index("iterations")
    lines = [Line(heading, "quiet", is_cut=True)]
    for row, text in zip(rows, texts, strict=True):
        style = "" if row.job in shown else "quiet"
        lines.append(Line(text, style, partial(_follow, context, row.job), is_cut=True))
        said = changes(differences[row.job], context.workspace.legend.names)
        if len(said) > _MOST_CHANGES:
            said[_MOST_CHANGES - 1 :] = [f"and {len(said) - _MOST_CHANGES + 1} more changes"]
        lines += [Line(f"{row.below:<{indent}}{change}", "accent", is_cut=True) for change in said]
    context.ask(Report("Jobs · ● is the line in view", lines))


def _follow(context: Context, job: LoggedJob) -> None:
    log = context.workspace.run.log
    is_kept = log and job.reached <= log.kept_until(job.number)
    said = partial(context.say, f"Job {job.number} begins here", "accent")
    runs.follow_line(context, None if is_kept else job.number, job.resumed_after + 1, said)
