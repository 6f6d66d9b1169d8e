"""What `confirm` found, in words."""

from batchlens.analysis.confirm import CANNOT_TELL, FITS, JobCheck, OrderCheck
from batchlens.common.escapes import as_command
from batchlens.common.phrases import counted, listed
from batchlens.corpus.paths import names_of

COLUMNS = "job", "iterations", "result", "R", "lines", ""
RESULTS = {"fits": "fits", "does-not-fit": "does not fit", "cannot-tell": "cannot tell"}
_DOUBTS = {
    "no-loss": "no log or event file gives the loss of these iterations",
    "few-lines": "there are too few lines",
    "early": "the lines are from the warm-up",
    "wild": "the loss's wiggles are not like those that batches cause",
    "weak": "the fit is too weak to confirm the order, and too strong to rule it out",
    "much-to-read": "there is much to read",
    "slow-orders": "the orders would take long to build",
    "remote": "the batches would have to be fetched",
    "unreadable": "some of the batches cannot be read",
}


def verdict(check: OrderCheck) -> str:
    """Return the conclusion, in a sentence."""
    if check.result == CANNOT_TELL:
        return f"Cannot tell whether the loss follows these batches: {doubt(check)}."
    figures = f"R = {check.correlation:.2f} over {counted(check.lines, 'line')}"
    if check.result == FITS:
        return f"The loss confirms the order: {figures}."
    worst = check.deciding[0]
    where = f" in {jobs(worst)}" if len(check.deciding) < len(check.checks) else ""
    if worst.better:
        return f"The loss follows another order better than these batches{where}."
    if worst.misfits:
        names = names_of(check.corpora)
        misfits = listed(names[path] for path in worst.misfits)
        return f"The loss does not follow these batches' windows of {misfits}{where}."
    return f"The loss does not follow these batches{where}: {figures}."


def doubt(check: OrderCheck | JobCheck) -> str:
    return _DOUBTS[check.doubt] if check.doubt else ""


def advice(check: OrderCheck) -> list[str]:
    """Return the sentences on what to do about it."""
    if check.result in (FITS, CANNOT_TELL):
        return []
    for each in check.deciding:
        if each.better:
            figures = f"R = {each.better.correlation:.2f}, against {each.correlation:.2f}"
            return [f"These flags fit clearly better ({figures}):", as_command(each.better.flags)]
    if check.deciding[0].misfits:
        return ["Check that each such corpus is the very one that the run read."]
    return [
        "Check the seed, the split and the run's length, that the corpora are the very ones that "
        "the run read, and whether a fork of the trainer changes the order."
    ]


def jobs(check: JobCheck) -> str:
    if len(check.jobs) == 1:
        return f"job {check.jobs[0]}"
    return f"jobs {check.jobs[0]} to {check.jobs[-1]}"


def row(check: JobCheck) -> tuple[str, ...]:
    return (
        jobs(check).partition(" ")[2],
        f"{check.first:,} to {check.last:,}",
        RESULTS[check.result],
        "" if check.correlation is None else f"{check.correlation:.2f}",
        f"{check.lines:,}",
        doubt(check),
    )


def corpus_rows(check: OrderCheck) -> list[tuple[str, str]]:
    """Return the corpora of a blend that have a result, and then a count of the others."""
    corpora = check.corpora
    names = names_of(corpora)
    rows = [(names[path], RESULTS[of]) for path, of in corpora.items() if of != CANNOT_TELL]
    if len(corpora) < 2 or not rows:
        return []
    unknown = [names[path] for path, of in corpora.items() if of == CANNOT_TELL]
    if unknown:
        rows.append((listed(unknown, 3), RESULTS[CANNOT_TELL]))
    return rows
