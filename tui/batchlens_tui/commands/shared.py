"""The flags and first steps that several commands have in common."""

from typing import Any

from batchlens.analysis.provenance import provenance_of
from batchlens.common.phrases import listed
from batchlens.common.progress import note
from batchlens.config.config import Config, Setting
from batchlens.config.kinds import SWITCH, choice, whole, wholes
from batchlens.config.missing import known
from batchlens.config.settings import STREAMS
from batchlens.errors import SettingError
from batchlens.run.run import Run
from batchlens.run.selection import Selection
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens_tui import terminal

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
DP_RANK = Setting("dp_rank", whole(), "only what this data-parallel rank read")
GLOBAL_RANK = Setting("global_rank", whole(), "the same, for the rank that an error line names")
RANKS = (DP_RANK, GLOBAL_RANK)
EXTENTS: tuple[Setting[Any], ...] = (ITERATION, ITERATIONS, SAMPLE, SAMPLES)
RANGES = (*EXTENTS, STREAM)


def open_run(arguments: Arguments, corpora_will_do: bool = False) -> Run:
    """Open the run, and say what contradicts it and what was assumed."""
    run, options = Run(Inputs.read(arguments)), arguments.options
    wants_a_run = not corpora_will_do or ITERATION in options or ITERATIONS in options
    if wants_a_run and run.inputs.folders and not known(run.stream().schedule_or_missing):
        run = _sole_run_beside_the_data(run)
    first = options[ITERATION] or (options[ITERATIONS] or (None,))[0]
    _warn_of_doubts(run, *([run.at(first)] if first else []), stream=stream_name(run, options))
    return run


def _sole_run_beside_the_data(listing: Run) -> Run:
    if len(found := listing.inputs.found_runs) != 1:
        return listing
    note(f"Opened the run in {listed(listing.inputs.folders)}: {listed(found[0].sources, 3)}")
    return Run(Inputs.read(listing.inputs.naming(found[0])))


def _warn_of_doubts(*views: Run, stream: str) -> None:
    trusts = [provenance_of(view, stream) for view in dict.fromkeys(views)]
    for warning in dict.fromkeys(warning for trust in trusts for warning in trust.warnings):
        terminal.warn(warning)
    for line in trusts[-1].notes:
        note(line)


def stream_name(run: Run, options: Config) -> str:
    return options[STREAM] or run.plan.default_stream


def at_most_one(options: Config, *alternatives: Setting[Any]) -> None:
    if len(given := [option.flag for option in alternatives if option in options]) > 1:
        raise SettingError(f"Give only one of {' and '.join(given)}")


def iterations_asked(options: Config) -> tuple[int, int] | None:
    at_most_one(options, *EXTENTS)
    if (one := options[ITERATION]) is not None:
        return one, one
    return (ends[0], ends[1]) if (ends := options[ITERATIONS]) else None


def samples_asked(options: Config) -> range | None:
    if (one := options[SAMPLE]) is not None:
        return range(one, one + 1)
    return range(*ends) if (ends := options[SAMPLES]) else None


def selection_asked(run: Run, options: Config) -> Selection | None:
    if iterations := iterations_asked(options):
        return Selection.of_iterations(run, stream_name(run, options), *iterations)
    if (samples := samples_asked(options)) is not None:
        return Selection.of_samples(run, stream_name(run, options), samples)
    return None


def of_rank_asked(selection: Selection, options: Config) -> Selection:
    at_most_one(options, *RANKS)
    for option in (option for option in RANKS if option in options):
        return selection.of_rank(options.require(option), is_global=option is GLOBAL_RANK)
    return selection


def no_range() -> SettingError:
    return SettingError(
        "No range was given. Add --iteration N, --iteration-range A B, --sample N or "
        "--sample-id-range A B"
    )
