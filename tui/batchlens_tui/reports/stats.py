"""What `stats` found, in words."""

from collections.abc import Iterator
from pathlib import Path

from batchlens.analysis.stats import Stats
from batchlens.common.phrases import brief, counted, percent
from batchlens.corpus.paths import names_of

COLUMNS = "corpus", "samples", "share", "epochs", "repeats from", "last epoch from"
_NOTICEABLE = 0.005  # A share that moves by less is the blend's own rounding.
_MOST_CHANGES = 8


def heading(stats: Stats) -> str:
    first, last = stats.iteration_range
    tokens = f", {brief(stats.tokens)} tokens" if stats.tokens else ""
    return f"Iterations {first:,} to {last:,}: {counted(stats.samples, 'sample')}{tokens}"


def rows(stats: Stats) -> list[tuple[str, ...]]:
    names = names_of(corpus.path for corpus in stats.corpora)
    return [
        (
            names[corpus.path],
            f"{corpus.samples:,}",
            percent(corpus.share),
            "?" if corpus.epochs is None else f"{corpus.epochs:.2f}",
            *(
                f"{'~' * marks.milestones_estimated}{at:,}" if at else "-"
                for at in (marks.repeats_from, marks.last_epoch_from)
            ),
        )
        for corpus, marks in zip(stats.corpora, stats.milestones, strict=True)
    ]


def remarks(stats: Stats) -> Iterator[str]:
    if stats.logged_until and stats.logged_until < stats.iteration_range[1]:
        yield (
            f"The log ends at iteration {stats.logged_until:,}. Later iterations are counted as "
            "the run would read them."
        )
    for reread in stats.rereads:
        first, last = reread.iteration_range
        yield (
            f"The order changed at iteration {reread.restart:,}. About {reread.share:.0%} of the "
            f"tokens of iterations {first:,} to {last:,} had been read before that, "
            "and are read twice."
        )
    windows = stats.windows
    if windows and windows.measured:
        eods = "" if windows.eods_per_window is None else f" and {windows.eods_per_window:.2f} EODs"
        sample = "all" if windows.measured == stats.samples else "an even sample of"
        yield (
            f"A window holds {windows.documents_per_window:.2f} documents{eods} on average "
            f"({sample} {counted(windows.measured, 'window')})."
        )
        cut = windows.cut_share or 0
        foreign = windows.cross_document_share or 0
        yield f"{percent(cut)} of these documents are cut by the window's edge."
        yield f"{percent(foreign)} of a token's context comes from other documents."
    if any(marks.milestones_estimated for marks in stats.milestones):
        yield "Iterations with ~ are estimated from the weights: this blend is too large to search."
    longest = stats.train_iters_without_repeat
    if longest is not None:
        length = counted(longest, "iteration")
        yield f"A run with these settings repeats no text if it has at most {length}."


def changes(before: Stats, after: Stats) -> str:
    """Return the shares that differ between two ranges, the largest change first."""
    shares: dict[Path, list[float]] = {}
    for side, stats in enumerate((before, after)):
        for corpus in stats.corpora:
            shares.setdefault(corpus.path, [0.0, 0.0])[side] += corpus.share
    noise = max(_NOTICEABLE, 2 / max(1, min(before.samples, after.samples)))
    moved = [(path, old, new) for path, (old, new) in shares.items() if abs(new - old) > noise]
    moved.sort(key=lambda change: -abs(change[2] - change[1]))
    names = names_of(shares)
    said = [
        f"{names[path]} {percent(old)} → {percent(new)}" for path, old, new in moved[:_MOST_CHANGES]
    ]
    more = f", and {len(moved) - len(said)} more" if moved[len(said) :] else ""
    if said:
        return ", ".join(said) + more
    return "The mixture is the same in both ranges."
