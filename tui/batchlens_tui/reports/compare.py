"""What `compare` found, in words."""

from collections.abc import Iterator

from batchlens.analysis.compare import Comparison
from batchlens.common.phrases import counted
from batchlens.corpus.paths import names_of

_LONGEST_VALUE = 120
_MOST_CORPORA = 40


def verdict(result: Comparison) -> str:
    if result.first_difference is None:
        return f"Same order. {result.reason}."
    when = f" (iteration {result.first_iteration})" if result.first_iteration else ""
    return f"The runs first differ at sample {result.first_difference}{when}: {result.reason}."


def details(result: Comparison) -> Iterator[str]:
    for setting in result.settings:
        yield f"  {setting.flag}: {_shown(setting.old)} → {_shown(setting.new)}"
    if result.corpora_read:
        yield "By then both runs have read:"
    names = names_of(read.path for read in result.corpora_read)
    for read in result.corpora_read[:_MOST_CORPORA]:
        yield f"  {names[read.path]}: {counted(read.samples, 'sample')}, {read.epochs:.2f} epochs"
    if result.keeping_order:
        low, high = result.keeping_order
        lengths = f"at any length from {low:,} to {high:,}" if low < high else f"only at {low:,}"
        yield f"The first run keeps its order {lengths} samples."


def _shown(value: str | None) -> str:
    if value is None:
        return "not set"
    if len(value) <= _LONGEST_VALUE:
        return value
    return f"{value[:_LONGEST_VALUE]}…"
