"""The library's way in."""

import os
from collections.abc import Sequence

from batchlens.analysis.provenance import provenance_of
from batchlens.common.progress import note
from batchlens.config.config import as_flag
from batchlens.config.missing import need
from batchlens.run.run import Run
from batchlens.sources.arguments import parse_arguments
from batchlens.sources.inputs import Inputs
from batchlens.sources.source_config import as_words

Source = str | os.PathLike[str]


def open_run(*sources: Source | Sequence[Source], **flags: object) -> Run:
    """Open a run from logs, scripts, YAML files, corpora or index maps, and flags.

    Flags are the command line's, as keywords: `seq_length=2048`, `data_path=[0.7, "a", 0.3, "b"]`.
    """
    words: list[str] = []
    for source in sources:
        words += map(str, [source] if isinstance(source, str | os.PathLike) else source)
    for name, value in flags.items():
        if value is not None:
            words += [as_flag(name), *as_words(value)]
    run = Run(Inputs.read(parse_arguments(words)))
    need(run.plan.undecided)  # Fail here, and not at the first window.
    trust = provenance_of(run, run.plan.default_stream)
    for warning in (*trust.warnings, *trust.notes):
        note(warning)
    return run
