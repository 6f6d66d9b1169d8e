from functools import partial

from batchlens.analysis.convert import Correspondence, convert, iterations_of, samples_of
from batchlens.analysis.summary import headline
from batchlens.config.settings import SKIP
from batchlens.plan.run_plan import RunPlan
from batchlens.sources.arguments import Arguments
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared


def run(arguments: Arguments) -> int:
    options, opened = arguments.options, shared.open_run(arguments)
    stream = shared.stream_name(opened, options)
    if iterations := shared.iterations_asked(options):
        first, last = iterations
        opened = opened.at(first)
        answer = convert(opened, stream, partial(samples_of, first=first, last=last))
    elif (samples := shared.samples_asked(options)) is not None:
        answer = convert(opened, stream, partial(iterations_of, samples=samples))
    else:
        raise shared.no_range()

    renumbered, seq_length = SKIP in opened.config, headline(opened).seq_length
    if options[shared.JSON]:
        spans = [_as_json(span, opened.plan, seq_length) for span in answer.spans]
        terminal.print_json({"train_iters": answer.train_iters, "spans": spans})
    elif not answer.spans:
        terminal.print_out(
            "The model saw nothing there: the trainer skipped it, or the run ends before it."
        )
    else:
        for span in answer.spans:
            original = f" (originally {_inclusive(span.original_iterations)})" if renumbered else ""
            if steps := _steps(span, opened.plan):
                original += f" ({opened.plan.step_name} {_inclusive(steps)})"
            plural = "s" * (span.iterations[0] != span.iterations[1])
            ids = f"--sample-id-range {span.samples.start} {span.samples.stop}"
            if seq_length:  # Not in the line itself, which programs paste into other commands.
                start, stop = (end * seq_length for end in (span.samples.start, span.samples.stop))
                terminal.print_err(f"Tokens {start:,} to {stop:,}:", "dim")
            terminal.print_out(f"iteration{plural} {_inclusive(span.iterations)}{original}: {ids}")
    return 0


def _steps(span: Correspondence, plan: RunPlan) -> tuple[int, int] | None:
    first, last = map(plan.logged_step, span.iterations)
    return None if first is None or last is None else (first, last)


def _as_json(span: Correspondence, plan: RunPlan, seq_length: int | None) -> dict[str, object]:
    ids = span.samples.start, span.samples.stop
    fields = {
        "iterations": span.iterations,
        "original_iterations": SKIP in plan.config and span.original_iterations,
        "steps": _steps(span, plan),
        "sample_ids": ids,
        "tokens": seq_length and [end * seq_length for end in ids],
    }
    return {name: value for name, value in fields.items() if value}


def _inclusive(ends: tuple[int, int]) -> str:
    return str(ends[0]) if ends[0] == ends[1] else f"{ends[0]} to {ends[1]}"


COMMAND = Command(
    run,
    "turn iterations into sample ids, or back",
    "Turn iterations into sample ids, or sample ids into iterations. It works without the "
    "corpus, unless the sampler is cyclic or starts over.",
    "batchlens convert train.log --iteration 7010\n"
    "batchlens convert --global-batch-size 1024 --sample 261314",
    (*shared.RANGES, shared.JSON),
)
