from batchlens.analysis.spikes import find_spikes
from batchlens.analysis.triage import Suspect, Triage, around, triage
from batchlens.common.phrases import counted
from batchlens.config.config import Setting
from batchlens.config.kinds import whole
from batchlens.errors import SettingError
from batchlens.run.run import Run
from batchlens.run.selection import Selection
from batchlens.sources.arguments import Arguments
from batchlens.text.vocabulary import text_or_ids
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared
from batchlens_tui.reports.triage import loss_at, skip_advice, verdict

TOP = Setting("top", whole(1), "list so many suspects (20; all with --json)")
_ROWS = 40
_EXCERPT = 70


def run(arguments: Arguments) -> int:
    options, opened = arguments.options, shared.open_run(arguments)
    selection = shared.selection_asked(opened, options) or _largest_spike(opened)
    result = triage(selection.run, selection.stream, selection.reads())
    if options[shared.JSON]:
        terminal.print_json(_as_json(result, selection, options[TOP]))
        return 0
    terminal.print_out(verdict(result), "bold")
    if result.suspects:
        _show_suspects(result.suspects[: options[TOP] or 20], selection)
        _show_documents(result)
        _show_iterations(result, opened)
    if result.skip_flag:
        terminal.print_out(f"\n{skip_advice(result)}", "bold")
    if result.skip_remark:
        terminal.print_out(result.skip_remark if result.skip_flag else f"\n{result.skip_remark}")
    return 0


def _largest_spike(run: Run) -> Selection:
    if not run.inputs.log:
        raise shared.no_range()
    if not (spikes := find_spikes(run.inputs.log)):
        raise SettingError("The log shows no spike. Say where to look: --iteration-range A B")
    spike = max(spikes, key=lambda spike: spike.rise)
    first, last = around(spike, run.at(spike.onset).stream())
    terminal.print_err(
        f"The largest spike sets in at iteration {spike.onset}: looking at {first} to {last}"
    )
    return Selection.of_iterations(run, "train", first, last)


def _as_json(result: Triage, selection: Selection, top: int | None) -> dict[str, object]:
    return {
        "examined": result.examined,
        "iteration_range": selection.iterations,
        "suspect_count": len(result.suspects),
        "suspects": [
            {
                "sample": s.sample,
                "iteration": s.iteration,
                "score": round(s.score, 3),
                "corpus": s.corpus.prefix,
                "document": s.document,
                "reasons": [
                    {"code": r.code, "message": r.message, "span": (r.span.start, r.span.stop)}
                    for r in s.reasons
                ],
            }
            for s in result.suspects[:top]
        ],
        "documents": [
            {"corpus": g[0].corpus.prefix, "document": g[0].document, "suspects": len(g)}
            for g in result.by_document()[:top]
        ],
        "iterations": [
            {"iteration": i, "suspects": count} for i, count in result.iterations.items()
        ],
        "skip_flag": result.skip_flag,
        "skip_remark": result.skip_remark,
    }


def _show_suspects(suspects: list[Suspect], selection: Selection) -> None:
    for suspect in suspects:
        when = "" if suspect.iteration is None else f", iteration {suspect.iteration}"
        terminal.print_out(f"\nsample {suspect.sample}{when}: {_source(suspect)}", "bold")
        for reason in suspect.reasons[:3]:
            where = f"tokens {reason.span.start} to {reason.span.stop}"
            terminal.print_out(f"  {reason.code}: {reason.message} ({where})")
        terminal.print_out(f"  | {_excerpt(suspect, selection)}", "dim")


def _source(suspect: Suspect) -> str:
    return f"{suspect.corpus.name} document {suspect.document}"


def _excerpt(suspect: Suspect, selection: Selection) -> str:
    """From well inside the span, whose edges may hold ordinary text."""
    run, span = selection.run, suspect.reasons[0].span
    start = span.start + len(span) // 4
    tokens = run.window(suspect.sample, selection.stream.name)[start : start + _EXCERPT]
    return " ".join(text_or_ids(tokens, run.text.vocabulary).split())[:_EXCERPT]


def _show_documents(result: Triage) -> None:
    if repeated := [group for group in result.by_document()[:10] if len(group) > 1]:
        terminal.print_out("\nDocuments behind several suspects", "bold")
        rows = [(_source(group[0]), counted(len(group), "window")) for group in repeated]
        terminal.print_table(rows, heading=False)


def _show_iterations(result: Triage, run: Run) -> None:
    shown = list(result.iterations) if len(result.iterations) <= _ROWS else result.standing_out
    curve = run.inputs.log.curve if run.inputs.log else None
    rows = [("iteration", "loss" if curve else "", "suspects", "")]
    for iteration in shown[:_ROWS]:
        count = result.iterations[iteration]
        rows.append((str(iteration), loss_at(curve, iteration), str(count), "█" * min(count, 40)))
    if shown:
        terminal.print_out("\nBy iteration", "bold")
        terminal.print_table(rows, right=(0, 1, 2))


COMMAND = Command(
    run,
    "rank a range's windows by how unusual they are",
    "Rank the windows of a range by how unusual they are for their own corpus. Given a log and "
    "no range, it takes the largest spike, from ten iterations before its onset. A suspect is a "
    "lead, not a proven cause.",
    "batchlens triage train.log\nbatchlens triage train.log --range 7001 7010 --top 5",
    (*shared.RANGES, TOP, shared.JSON),
)
