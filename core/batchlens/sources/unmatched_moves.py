"""Saying that a --path-map matches none of the paths that a run names."""

import re
from collections.abc import Iterator, Sequence

from batchlens.common.progress import note
from batchlens.config.missing import known
from batchlens.config.path_maps import PathMap
from batchlens.config.settings import PATH_MAP
from batchlens.order.trainer_maps import read_folder
from batchlens.plan.run_plan import RunPlan
from batchlens.sources.source_config import SourceConfig

_WORD = re.compile(r"""[^\s'",\[\]]+""")


def note_unmatched(moves: Sequence[PathMap], plan: RunPlan, readings: list[SourceConfig]) -> None:
    for move in moves:
        if not any(map(move.fits, _paths(plan, readings))):
            first = next(_corpora(plan), None)
            hint = f"Its first corpus is {first}" if first else "Check OLD in OLD=NEW"
            note(
                f"{PATH_MAP.flag} {move.old}={move.new} matches nothing: no path of this run "
                f"starts with {move.old}. {hint}"
            )


def _corpora(plan: RunPlan) -> Iterator[str]:
    for stream in plan.streams.values():
        yield from (listed.path for listed in known(stream.corpora) or ())


def _paths(plan: RunPlan, readings: list[SourceConfig]) -> Iterator[str]:
    """Yield whatever may be a path, the cheapest first."""
    yield from _corpora(plan)
    for source in readings:
        yield from source.paths_named
        for name, given in source.values.items():
            yield from given.words if name != PATH_MAP.name else ()
        for run in source.mapped_runs:
            yield from (label.path for label in run.files)
        if source.log:
            for job in source.log.jobs:
                yield from _WORD.findall(" ".join(job.arguments.values()))
    for folder in plan.maps.folders:  # Index maps state where their corpus was.
        yield from (label.path for label in read_folder(folder).parts)
