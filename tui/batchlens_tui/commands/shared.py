"""The flags and first steps that several commands have in common."""

from typing import Any

from batchlens.analysis.provenance import provenance_along
from batchlens.common.progress import note
from batchlens.config.config import Config, Setting
from batchlens.config.kinds import SWITCH, choice, text, whole, wholes
from batchlens.config.settings import STREAMS
from batchlens.errors import SettingError
from batchlens.run.run import Run
from batchlens.run.selection import Selection, by_segment, select_iterations, select_samples
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens_tui import terminal
from batchlens_tui.reports.jobs import rollback_remark

JSON = Setting("json", SWITCH, "print JSON")
STREAM = Setting("stream", choice(*STREAMS), "the stream to use (default: train)")
ITERATION = Setting("iteration", whole(), "one iteration, counted from 1")
ITERATIONS = Setting(
    "iteration_range",
    wholes("A", "B"),
    "iterations A to B, both included (or --range)",
    aliases=("range",),
)
SAMPLE = Setting("sample", whole(), "one sample id, counted from 0")
SAMPLES = Setting("sample_id_range", wholes("A", "B"), "sample ids A to B, with B left out")
CORPUS = Setting("corpus", text("NAME"), "one of the run's corpora, by its name or path")
DP_RANK = Setting("dp_rank", whole(), "only what this data-parallel rank read")
GLOBAL_RANK = Setting("global_rank", whole(), "the same, for the rank that an error line names")
RANKS = (DP_RANK, GLOBAL_RANK)
EXTENTS: tuple[Setting[Any], ...] = (ITERATION, ITERATIONS, SAMPLE, SAMPLES)
RANGES = (*EXTENTS, STREAM)


def open_run(arguments: Arguments) -> Run:
    """Open the run, and say what contradicts the iterations asked for and what was assumed."""
    run = Run(Inputs.read(arguments))
    options = arguments.options
    segments = run.segments
    iterations = iterations_asked(options)
    if iterations:
        run = run.for_iterations(*iterations)
        segments = [segment for segment, _, _ in by_segment(run, "train", *iterations)]
    elif samples_asked(options) is not None:
        segments = [run.segment]
    trust = provenance_along(run, stream_name(run, options), only=segments)
    for warning in trust.warnings:
        terminal.warn(warning)
    for line in trust.notes:
        note(line)
    if run.log and run.last_job:
        note(rollback_remark(run.log, run.last_job))
    return run


def stream_name(run: Run, options: Config) -> str:
    return options[STREAM] or run.plan.default_stream


def at_most_one(options: Config, *alternatives: Setting[Any]) -> None:
    given = [option.flag for option in alternatives if option in options]
    if len(given) > 1:
        raise SettingError(f"Give only one of {' and '.join(given)}")


def iterations_asked(options: Config) -> tuple[int, int] | None:
    at_most_one(options, *EXTENTS)
    one = options[ITERATION]
    if one is not None:
        return one, one
    ends = options[ITERATIONS]
    if ends:
        return (ends[0], ends[1])
    return None


def samples_asked(options: Config) -> range | None:
    one = options[SAMPLE]
    if one is not None:
        return range(one, one + 1)
    ends = options[SAMPLES]
    return range(*ends) if ends else None


def selections_asked(run: Run, options: Config) -> list[Selection]:
    iterations = iterations_asked(options)
    samples = samples_asked(options)
    if iterations:
        return select_iterations(run, stream_name(run, options), *iterations)
    if samples is not None:
        return [select_samples(run.segment, stream_name(run, options), samples)]
    return []


def of_rank_asked(selection: Selection, options: Config) -> Selection:
    at_most_one(options, *RANKS)
    for option in RANKS:
        if option in options:
            return selection.of_rank(options.require(option), is_global=option is GLOBAL_RANK)
    return selection


def no_range() -> SettingError:
    return SettingError(
        "No range was given. Add --iteration N, --iteration-range A B, --sample N or "
        "--sample-id-range A B"
    )
