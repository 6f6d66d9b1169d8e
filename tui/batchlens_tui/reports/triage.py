"""What `triage` found, in words."""

import math
from collections.abc import Iterator, Sequence

from batchlens.analysis.confirm import DOES_NOT_FIT, FITS, NOT_TRIED
from batchlens.analysis.spikes import Spike
from batchlens.analysis.triage import Example, Incident, PriorRead, Suspect, Triage
from batchlens.analysis.triage.lost_trouble import LostTrouble
from batchlens.analysis.triage.other_jobs import OtherRead
from batchlens.analysis.triage.results import CommonSource
from batchlens.analysis.triage.scope import earliest_cause
from batchlens.common.escapes import as_command
from batchlens.common.phrases import counted, listed
from batchlens.corpus.paths import names_of, short_name
from batchlens.run.run import Run
from batchlens.sources.logs.lines import Lines
from batchlens.sources.logs.logged_job import Failure
from batchlens.sources.logs.training_log import TrainingLog
from batchlens_tui.reports import confirm
from batchlens_tui.reports.markdown import code, excerpt, fenced

_EVIDENCE_SHOWN = 10
_REASONS_SHOWN = 3
_FAILURES = {
    "nan": "a NaN",
    "inf": "an infinity",
    "spiky-loss": "a spiky loss",
    "large-grads": "large gradients",
}


def so_far(first: Triage) -> str:
    suspects = counted(len(first.suspects), "suspect")
    return f"{suspects} so far in {counted(first.examined, 'window')}. Still comparing."


def verdict(incident: Incident) -> str:
    """Return the conclusion, in a sentence or two."""
    result = incident.result
    examined = counted(result.examined, "window")
    if not result.examined:
        return "There is no window to examine: the model saw nothing there."
    if result.verdict == "ordinary":
        if any(cause.kind == "mixture" for cause in incident.causes):
            return f"Nothing unusual for their corpora in {examined}, but the mixture changed."
        if result.suspects and not result.suspects[0].frequency.alike:
            return (
                f"Nothing unusual in {examined}, but the oddest one is of a rare kind: look at it."
            )
        if incident.lost_trouble:
            lost = incident.lost_trouble[-1]
            return (
                f"Nothing unusual in {examined} of job {incident.job}, "
                f"but the {lost.kind} here was job {lost.job}'s."
            )
        if doubt(incident):
            return f"Nothing unusual in {examined}."
        return f"Nothing unusual in {examined}. The cause is probably not in this data."
    odd = counted(len(result.odd), "odd window")
    iterations = result.standing_out
    if not iterations:
        return f"Unusual data: {odd} in {result.examined:,}."
    which = f"iteration{'s' * (len(iterations) > 1)} {listed(iterations)}"
    return f"Unusual data in {which}: {odd}. This is a lead, not a proven cause."


def doubt(incident: Incident) -> str:
    """Return the warning that goes before the verdict, or nothing."""
    if incident.order_check.result == DOES_NOT_FIT:
        return "Do not rely on this verdict: the loss does not follow these batches."
    if not incident.contradictions:
        return ""
    return "Do not rely on this verdict: the run may have read other windows than these."


def contradictions(incident: Incident) -> list[str]:
    """Return the reasons for that warning."""
    check = incident.order_check
    if check.result != DOES_NOT_FIT:
        return incident.contradictions
    return [*incident.contradictions, confirm.verdict(check), *confirm.advice(check)]


def causes_title(incident: Incident) -> str:
    return "The likely cause" if len(incident.causes) == 1 else "Causes, the likeliest first"


def causes(incident: Incident) -> list[str]:
    """Return a sentence for each, or nothing if that would only repeat the verdict."""
    if all(cause.kind == "unusual-data" for cause in incident.causes):
        return []
    return [f"{cause.message}." for cause in incident.causes]


def evidence(incident: Incident) -> list[str]:
    """Return the sentences that support the verdict."""
    result = incident.result
    lines = [f"{found}." for found in result.evidence[:_EVIDENCE_SHOWN]]
    more = result.evidence[_EVIDENCE_SHOWN:]
    if more:
        lines.append(f"Not shown: {counted(len(more), 'more finding')}.")
    if result.common_source:
        lines.append(_common_source(result.common_source, incident.run))
    if result.suspects and not result.evidence:
        worst = result.suspects[0]
        lines.append(f"The oddest window is sample {worst.sample:,}: {worst.frequency}.")
    if result.control_windows:
        more_windows = f"{result.control_windows:,} more of the same corpora"
        lines.append(f"Compared with the range's own windows, and {more_windows}.")
    if 0 < result.control_windows < result.examined:
        lines.append("Few windows lie outside this range. A narrower one gives a surer verdict.")
    elif result.examined and not result.control_windows:
        lines.append("The range holds every window, so its batches were compared with each other.")
    check = incident.order_check
    if check.result == FITS:
        lines.append(confirm.verdict(check))
    elif check.doubt in NOT_TRIED:
        why = confirm.doubt(check)
        lines.append(f"The order was not held against the loss, as {why}: run `batchlens confirm`.")
    return lines


def _common_source(source: CommonSource, run: Run) -> str:
    name = names_of(run.prefixes).get(source.corpus) or short_name(source.corpus)
    if source.document is not None:
        name += f" document {source.document:,}"
    if source.suspects == source.among:
        return f"All {source.among:,} odd windows come from {name}."
    return f"{source.suspects:,} of the {source.among:,} odd windows come from {name}."


def occasion(incident: Incident) -> list[str]:
    """Return the sentences on what the log shows here: the failure, and the spike."""
    lines, scope = [], incident.iterations
    if scope and scope.failure:
        failure = scope.failure
        who = "The run" if failure.rank is None else f"Rank {failure.rank}"
        when = "at" if failure.stream == "train" else "in the evaluation after"
        lines.append(f"{who} stopped on {_FAILURES[failure.kind]} {when} iteration {scope.last:,}.")
    spike = incident.spike
    if spike:
        line = (
            f"A {spike.noun} starts at iteration {spike.onset:,} and peaks at {spike.peak:,}: "
            f"loss {figure(spike.level)} to {figure(spike.loss)}"
        )
        norms = incident.gradient_norms
        if norms:
            line += f", gradient norm {figure(norms[0])} to {figure(norms[1])}"
        lines.append(f"{line}.")
        if spike.kind != "gradient":
            lines.append(_recovery(spike, incident.run.log))
    lines += map(_other_read, incident.other_reads)
    if incident.is_rolled_back:
        lines.append(
            f"This was in job {incident.job}, and was rolled back. The windows are that job's."
        )
    return lines


def _recovery(spike: Spike, log: TrainingLog | None) -> str:
    if spike.recovered and spike.came_straight_back:
        return f"The loss came straight back, at iteration {spike.recovered:,}."
    if spike.recovered:
        taken = counted(spike.recovered - spike.onset, "iteration")
        return f"The loss took {taken} to come back, until iteration {spike.recovered:,}."
    last = (log and log.logged_until) or spike.peak
    end = "the log ends"
    if log and log.last_job is not log.latest:
        end = f"job {log.last_job.number} ends"
    return f"The loss had not come back by iteration {last:,}, where {end}."


def _other_read(read: OtherRead) -> str:
    logged = read.logged
    outcome = "and had a spike too" if read.spiked else "with no spike"
    loss = f"loss {figure(logged.loss)}"
    if not math.isnan(logged.loss_before):
        loss += f", after {figure(logged.loss_before)}"
    when = f"at iteration {read.iteration:,}"
    return f"Job {read.job} read the same windows {when}, {outcome}: {loss}."


def failure_phrase(failure: Failure) -> str:
    phrase = _FAILURES[failure.kind]
    if failure.rank is not None:
        phrase += f" on rank {failure.rank}"
    if failure.stream != "train":
        phrase += " in the evaluation"
    return phrase


def extent(incident: Incident) -> str:
    """Return which windows were examined."""
    scope = incident.iterations
    if not scope:
        return f"{counted(incident.result.examined, 'sample')} of the {incident.stream} stream"
    words = f"iterations {scope.first:,} to {scope.last:,}"
    if scope.first == scope.last:
        words = f"iteration {scope.first:,}"
    if scope.global_rank is not None:
        words += f", global rank {scope.global_rank}"
    elif scope.dp_rank is not None:
        words += f", data-parallel rank {scope.dp_rank}"
    if scope.stream == "train":
        return words
    return f"{words}, {scope.stream} stream"


def next_steps(incident: Incident) -> list[str]:
    """Return the advice that goes before the skip flag."""
    lines, scope = [], incident.iterations
    spike = incident.spike_before_failure
    if scope and spike:
        lines.append(
            f"A spike started just before, at iteration {spike.onset:,}. "
            f"Triage it too: --range {max(1, earliest_cause(spike))} {scope.last}"
        )
    elif scope and scope.failure and incident.result.verdict == "ordinary":
        lines.append("An earlier batch may have done the harm: triage the iterations before too.")
    lines += map(lost_advice, incident.lost_trouble)
    if incident.checkpoint is not None:
        lines.append(f"Resume from the checkpoint of iteration {incident.checkpoint:,}.")
    if incident.resume_flag:
        lines.append(
            f"Add {incident.resume_flag} to that job. The checkpoint was saved to rerun the failed "
            "step, and with reruns on the job exits."
        )
    return lines


def lost_advice(lost: LostTrouble) -> str:
    return (
        f"Job {lost.job} had a {lost.kind} at iteration {lost.iteration:,}, and was rolled back. "
        f"For that job's windows, give --job {lost.job}"
    )


def skip_advice(result: Triage) -> str:
    return f"To skip these batches: {result.skip_flag}"


def place_of(suspect: Suspect, run: Run) -> str:
    when = "" if suspect.iteration is None else f", iteration {suspect.iteration}"
    return f"sample {suspect.sample}{when}: {source_of(suspect, run)}"


def source_of(suspect: Suspect, run: Run) -> str:
    name = names_of(run.prefixes).get(suspect.corpus.prefix, suspect.corpus.name)
    return f"{name} document {suspect.document}"


def reasons(suspect: Suspect) -> list[str]:
    return [
        f"{reason.code}: {reason.message} (tokens {reason.span.start} to {reason.span.stop})"
        for reason in suspect.reasons[:_REASONS_SHOWN]
    ]


def history(example: Example) -> list[str]:
    """Return the sentences on whether the suspect's document was read before."""
    if not example.times_read_before:
        if example.times_read_before is None:
            return []
        return ["Its document was not read before."]
    same = [earlier for earlier in example.prior_reads if earlier.read.same_text]
    if same:
        return [f"This text was read before, at {_then(earlier)}." for earlier in same]
    times = counted(example.times_read_before, "earlier iteration")
    return [
        f"This text was not read before. Other parts of its document were read in {times}, "
        f"last at {_then(example.prior_reads[0])}."
    ]


def _then(earlier: PriorRead) -> str:
    when, logged = f"iteration {earlier.read.iteration:,}", earlier.logged
    if not logged or math.isnan(logged.loss):
        return when
    before = "" if math.isnan(logged.loss_before) else f", after {figure(logged.loss_before)}"
    outcome = "near a spike" if earlier.spiked else "no spike"
    return f"{when} (loss {figure(logged.loss)}{before}: {outcome})"


def markdown(incident: Incident, ticked: Sequence[Suspect] | None = None) -> str:
    """Return the report for pasting. With `ticked`, only those suspects are shown and skipped."""
    return "\n\n".join(filter(None, _paragraphs(incident, ticked))) + "\n"


def _paragraphs(incident: Incident, ticked: Sequence[Suspect] | None) -> Iterator[str]:
    result, run = incident.result, incident.run
    yield f"## Triage of {extent(incident)}"
    warning = doubt(incident)
    if warning:
        yield f"**{warning}**"
        yield _list(list(map(code, contradictions(incident))))
    yield f"**{verdict(incident)}**"
    named = as_command(run.inputs.arguments.sources or run.inputs.arguments.words)
    notes = map(code, incident.provenance.notes)
    facts = [f"Run: {code(named)}, read as {code(str(run.plan))}.", *notes, *occasion(incident)]
    yield _list(facts)
    yield from _section(causes_title(incident), _list(list(map(code, causes(incident)))))
    sentences = evidence(incident)
    if result.common_source:  # It names a corpus.
        source = _common_source(result.common_source, incident.run)
        sentences[sentences.index(source)] = code(source)
    yield from _section("Evidence", _list(sentences))
    if ticked is None or not (ticked or result.evidence):
        examples, skip, unticked = incident.examples, result.skip, 0
    else:
        examples, skip = incident.examples_among(ticked), result.skip_of(ticked)
        unticked = len(result.odd) - sum(suspect.stands_out for suspect in ticked)
    if examples or unticked:
        yield "### Suspects" if result.evidence else "### The oddest windows"
    if unticked:
        yield f"Unticked, and so left out from here on: {counted(unticked, 'odd window')}."
    for example in examples:
        suspect = example.suspect
        yield f"{code(place_of(suspect, incident.run))}: {suspect.frequency}."
        yield _list([*map(code, reasons(suspect)), *history(example)])
        yield excerpt(example.excerpt)
    flag = [f"To skip these batches:\n\n{fenced(skip.flag, 'text')}"] if skip.flag else []
    yield from _section("What to do", *next_steps(incident), *flag, skip.remark or "")
    yield from _section("To reproduce", fenced(as_command(incident.command), "sh"))


def _section(title: str, *paragraphs: str) -> list[str]:
    return [f"### {title}", *paragraphs] if any(paragraphs) else []


def _list(items: list[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def figure(value: float) -> str:
    return f"{value:.3f}" if math.isfinite(value) else "NaN"


def loss_at(curve: Lines | None, iteration: int) -> str:
    """Empty if the log has no figure for this very iteration."""
    if not curve:
        return ""
    place = int(curve.iteration.searchsorted(iteration))
    if iteration not in curve.iteration[place : place + 1] or math.isnan(curve.loss[place]):
        return ""
    return figure(curve.loss[place])
