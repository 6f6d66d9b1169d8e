from batchlens.analysis.convert import Correspondence, convert_iterations, convert_samples
from batchlens.analysis.summary import headline
from batchlens.config.settings import SKIP
from batchlens.plan.run_plan import RunPlan
from batchlens.run.segment import Segment
from batchlens.sources.arguments import Arguments
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared

_MOST_WITH_TOKENS = 5  # Spans. A cyclic sampler gives one for each sample.


def run(arguments: Arguments) -> int:
    options = arguments.options
    opened = shared.open_run(arguments)
    stream = shared.stream_name(opened, options)
    iterations = shared.iterations_asked(options)
    samples = shared.samples_asked(options)
    if iterations:
        answer = convert_iterations(opened, stream, *iterations)
    elif samples is not None:
        answer = convert_samples(opened, stream, samples)
    else:
        raise shared.no_range()

    spans = [(span, opened.segment_at(span.iterations[0])) for span in answer.spans]
    seq_lengths = {segment: headline(segment).seq_length for segment in {s for _, s in spans}}
    if options[shared.JSON]:
        listed = [_as_json(span, segment, seq_lengths[segment]) for span, segment in spans]
        terminal.print_json({"train_iters": answer.train_iters, "spans": listed})
        return 0
    if not spans:
        terminal.print_out(
            "The model saw nothing there: the trainer skipped it, or the run ends before it."
        )
    for span, segment in spans:
        seq_length = seq_lengths[segment]
        # Not in the line itself, which programs paste into other commands.
        if seq_length and len(spans) <= _MOST_WITH_TOKENS:
            start, stop = span.samples.start * seq_length, span.samples.stop * seq_length
            terminal.print_err(f"Tokens {start:,} to {stop:,}:", "dim")
        terminal.print_out(_line(span, segment))
    return 0


def _line(span: Correspondence, segment: Segment) -> str:
    noun = "iteration" if span.iterations[0] == span.iterations[1] else "iterations"
    when = f"{noun} {_inclusive(span.iterations)}"
    if SKIP in segment.config:
        when += f" (originally {_inclusive(span.original_iterations)})"
    steps = _steps(span, segment.plan)
    if steps:
        when += f" ({segment.plan.step_name} {_inclusive(steps)})"
    flags = ["--sample-id-range", str(span.samples.start), str(span.samples.stop)]
    return f"{when}: {' '.join([*flags, *segment.job_flag(span.iterations[0])])}"


def _steps(span: Correspondence, plan: RunPlan) -> tuple[int, int] | None:
    first, last = map(plan.logged_step, span.iterations)
    return None if first is None or last is None else (first, last)


def _as_json(span: Correspondence, segment: Segment, seq_length: int | None) -> dict[str, object]:
    plan = segment.plan
    job_flag = segment.job_flag(span.iterations[0])
    ids = span.samples.start, span.samples.stop
    fields = {
        "iterations": span.iterations,
        "original_iterations": SKIP in plan.config and span.original_iterations,
        "steps": _steps(span, plan),
        "sample_ids": ids,
        "job": int(job_flag[-1]) if job_flag else None,
        "tokens": seq_length and [end * seq_length for end in ids],
    }
    return {name: value for name, value in fields.items() if value}


def _inclusive(ends: tuple[int, int]) -> str:
    if ends[0] == ends[1]:
        return str(ends[0])
    return f"{ends[0]} to {ends[1]}"


COMMAND = Command(
    run,
    "turn iterations into sample ids, or back",
    "Turn iterations into sample ids, or sample ids into iterations. It works without the "
    "corpus, unless the sampler is cyclic or starts over.",
    "batchlens convert train.log --iteration 7010\n"
    "batchlens convert --global-batch-size 1024 --sample 261314",
    (*shared.RANGES, shared.JSON),
)
