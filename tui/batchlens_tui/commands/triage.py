from dataclasses import replace
from functools import partial

from batchlens.analysis.triage import (
    Incident,
    Scope,
    Triage,
    check_order,
    default_scope,
    triage,
    triage_range,
)
from batchlens.common.phrases import counted
from batchlens.config.config import Config, Setting
from batchlens.config.kinds import SWITCH, whole
from batchlens.errors import SettingError
from batchlens.run.run import Run
from batchlens.run.selection import select_samples
from batchlens.sources.arguments import Arguments
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared
from batchlens_tui.reports import triage as words

TOP = Setting("top", whole(1), "how many suspects to list (default: 20, or all with --json)")
MARKDOWN = Setting("markdown", SWITCH, "print the report as Markdown, for pasting")
_LISTED, _LISTED_IF_ORDINARY, _LISTED_FIRST = 20, 5, 3
_ROWS = 40
_EXCERPT = 70


def run(arguments: Arguments) -> int:
    options = arguments.options
    shared.at_most_one(options, shared.JSON, MARKDOWN)
    shared.at_most_one(options, *shared.RANKS)
    incident = _examine(shared.open_run(arguments), options)
    if options[shared.JSON]:
        terminal.print_json(incident.as_dict(options[TOP]))
    elif options[MARKDOWN]:
        terminal.write_corpus_text([words.markdown(incident)])
    else:
        _show(incident, options[TOP])
    return 0


def _examine(run: Run, options: Config) -> Incident:
    stream = shared.stream_name(run, options)
    iterations = shared.iterations_asked(options)
    has_rank = any(option in options for option in shared.RANKS)
    samples = shared.samples_asked(options)
    if samples is not None:
        if has_rank:
            raise SettingError(
                "A rank cannot be combined with sample ids: give --iteration-range A B instead"
            )
        chosen = select_samples(run.segment, stream, samples)
        order_check = check_order(run, chosen)
        result = triage(run, chosen.stream, chosen.reads(), partial(_show_first, run))
        return Incident(run, chosen, result, order_check)
    scope = Scope(*iterations, stream=stream) if iterations else _scope_from_log(run)
    if has_rank:
        dp_rank, global_rank = options[shared.DP_RANK], options[shared.GLOBAL_RANK]
        scope = replace(scope, dp_rank=dp_rank, global_rank=global_rank)
    order_check = check_order(run, scope)
    return Incident(run, scope, triage_range(run, scope, partial(_show_first, run)), order_check)


def _scope_from_log(run: Run) -> Scope:
    if not run.log:
        raise shared.no_range()
    scope = default_scope(run)
    if not scope:
        raise SettingError("The log shows no spike. Say where to look: --iteration-range A B")
    if scope.spike:
        terminal.print_err(
            f"The largest spike starts at iteration {scope.spike.onset}: "
            f"looking at iterations {scope.first} to {scope.last}"
        )
    else:
        terminal.print_err(f"The log ends in a failure: looking at iteration {scope.last}")
    return scope


def _show_first(run: Run, first: Triage) -> None:
    if first.suspects:
        terminal.print_err(words.so_far(first), "dim")
    for suspect in first.suspects[:_LISTED_FIRST]:
        terminal.print_err(f"  {words.place_of(suspect, run)}: {suspect.reasons[0].message}", "dim")


def _show(incident: Incident, top: int | None) -> None:
    result = incident.result
    warning = words.doubt(incident)
    if warning:
        terminal.print_out(warning, "bold red")
        for contradiction in words.contradictions(incident):
            terminal.print_out(f"  {contradiction}")
    terminal.print_out(words.verdict(incident), "bold")
    examined = f"Examined {words.extent(incident)}."
    for line in [*words.occasion(incident), examined, *words.evidence(incident)]:
        terminal.print_out(f"  {line}")
    causes = words.causes(incident)
    if causes:
        terminal.print_out(words.causes_title(incident), "bold")
    for line in causes:
        terminal.print_out(f"  {line}")
    for line in words.next_steps(incident):
        terminal.print_out(line, "bold")
    if result.skip_flag:
        terminal.print_out(words.skip_advice(result), "bold")
    if result.skip_remark:
        terminal.print_out(result.skip_remark)
    if result.suspects:
        _show_suspects(incident, top or (_LISTED if result.evidence else _LISTED_IF_ORDINARY))
        _show_documents(result, incident.run)
        _show_iterations(result, incident.run)


def _show_suspects(incident: Incident, count: int) -> None:
    for suspect in incident.result.suspects[:count]:
        terminal.print_out(f"\n{words.place_of(suspect, incident.run)}", "bold")
        for reason in words.reasons(suspect):
            terminal.print_out(f"  {reason}")
        excerpt = " ".join(incident.excerpt(suspect).split())[:_EXCERPT]
        terminal.print_out(f"  | {excerpt}", "dim")
        history = [words.history(shown) for shown in incident.examples if shown.suspect is suspect]
        sentences = [f"{str(suspect.frequency).capitalize()}.", *next(iter(history), [])]
        terminal.print_out(f"  {' '.join(sentences)}")


def _show_documents(result: Triage, run: Run) -> None:
    repeated = [group for group in result.by_document()[:10] if len(group) > 1]
    if repeated:
        terminal.print_out("\nDocuments behind several suspects", "bold")
        rows = [
            (words.source_of(group[0], run), counted(len(group), "window")) for group in repeated
        ]
        terminal.print_table(rows, heading=False)


def _show_iterations(result: Triage, run: Run) -> None:
    standing_out = result.standing_out
    shown = list(result.iterations) if len(result.iterations) <= _ROWS else standing_out
    curve = run.log.curve if run.log else None
    rows = [("iteration", "loss" if curve else "", "suspects", "")]
    for iteration in shown[:_ROWS]:
        count = result.iterations[iteration]
        bar = "█" * min(count, _ROWS) + " stands out" * (iteration in standing_out)
        rows.append((str(iteration), words.loss_at(curve, iteration), str(count), bar))
    if shown:
        terminal.print_out("\nBy iteration", "bold")
        terminal.print_table(rows, right=(0, 1, 2))


COMMAND = Command(
    run,
    "tell whether the data at a loss spike or a NaN is unusual",
    "Compare the windows of a range with the run's other windows, and say whether they are "
    "unusual. With no range, it looks at the failure that ends the log. If there is none, it looks "
    "at the largest spike and the ten iterations before it. It also names a restart, a changed "
    "mixture or a jump in the learning rate. A suspect is a lead, "
    "not a proven cause.",
    "batchlens triage train.log\nbatchlens triage train.log --range 7001 7010 --markdown",
    (*shared.RANGES, *shared.RANKS, TOP, shared.JSON, MARKDOWN),
)
