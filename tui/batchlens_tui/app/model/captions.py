"""The words above the batch's list: where it is in the run, and what its checks found."""

import math
import sys
from collections.abc import Iterator

from batchlens.common.phrases import brief, counted
from batchlens_tui.app.model.batch_summary import BatchSummary
from batchlens_tui.app.model.chart import figure
from batchlens_tui.app.model.rows import Row, dotted, width_of
from batchlens_tui.app.model.timeline import Timeline
from batchlens_tui.app.model.view import Place

_MOST_NAMED = 12


def summary_row(summary: BatchSummary, width: int) -> Row:
    """Return the checks, then the corpora that fit, then how many windows the others gave."""
    view = summary.place.view
    checks = list(_checks(summary))
    counts = summary.corpora.most_common() if len(view.stream.dataset.parts) > 1 else []
    corpora: list[Row] = [
        [(f"{view.legend.name(prefix)} ", view.legend.style(prefix)), (f"{count:,}", "")]
        for prefix, count in counts
    ]
    for named in range(min(len(corpora), _MOST_NAMED), 0, -1):
        others = sum(count for _, count in counts[named:])
        phrases = [*checks, *corpora[:named], [(f"+{others:,}", "quiet")] if others else []]
        row = dotted(phrases, sys.maxsize)
        if width_of(row) <= width:
            return row
    return dotted(checks, width)


def _checks(summary: BatchSummary) -> Iterator[Row]:
    view, size = summary.place.view, summary.place.size
    windows = (
        counted(size, "window") if summary.read == size else f"{summary.read:,}/{size:,} windows"
    )
    if summary.read and view.window_length:
        verdict = " ✓", "good"
        if summary.wrong_lengths:
            verdict = f" ✗ {summary.wrong_lengths:,} are not", "bad"
        elif view.has_odd_windows:
            verdict = " ⚠ odd length", "warn"
        yield [(f"{windows} of {view.window_length}", ""), verdict]
    if summary.read and view.eod_id is not None:
        row: Row = [(f"{summary.eods:,} EOD", "")]
        if summary.corpus_lacks_eod:
            row.append((" ✗ none in the corpus", "bad"))
        elif summary.unended:
            row.append((f" ✗ {summary.unended:,} missing", "bad"))
        elif not view.is_preshuffled:
            row.append((" ✓", "good"))
        yield row
    if summary.masked:
        yield [(f"{summary.masked:,} masked", "warn")]


def heading(place: Place) -> str:
    view = place.view
    if view.of_documents:
        return f"Documents of {view.legend.name(view.stream.dataset.parts[0].corpus.prefix)}"
    if not view.schedule or place.iteration is None:
        return f"Samples of {view.stream.name}"
    if not view.of_training:
        return f"Evaluation of {view.stream.name} after iteration {place.iteration:,}"
    first_step = view.run.plan.first_step
    name = view.run.plan.step_name or "step"
    planned = view.head.train_iters if view.schedule.ending else None
    total = "" if view.schedule.endless else f" of {max(view.schedule.last, planned or 0):,}"
    step = "" if first_step is None else f" · {name} {place.iteration - 1 + first_step:,}"
    if view.run.inputs.published:  # The name of the checkpoint that this batch leads to.
        step = f" · step{place.iteration}"
    return f"Iteration {place.iteration:,}{total}{step}"


def facts(place: Place, timeline: Timeline) -> Iterator[Row]:
    view, batches = place.view, place.batch
    if view.of_documents:
        corpus = view.stream.dataset.parts[0].corpus
        sizes = [f"{brief(corpus.stored_tokens)} tokens"]
        if corpus.document_count is not None:
            sizes.insert(0, counted(view.length, "document"))
        yield from ([(fact, "")] for fact in (*sizes, str(corpus.dtype)))
        return
    if not batches:
        yield [(f"{view.length:,} samples", "")]
        yield [("no iteration reads this one", "warn")] if view.schedule else []
        return
    batch = [f"batch {batches.size:,}" if view.of_training else f"{batches.size:,} windows"]
    if view.of_training and batches.size < view.batch_sizes[-1]:
        batch.append(f"ramp-up {view.batch_sizes.index(batches.size) + 1}/{len(view.batch_sizes)}")
    if batches.original != batches.first:
        batch.append(f"was iteration {batches.original:,}")
    yield [(", ".join(batch), ""), (", SKIPPED" * batches.thrown_away, "bad")]
    if view.stream.name in ("train", "valid"):
        series = timeline.loss if view.of_training else timeline.validation
        loss = series.at(batches.first)
        if not math.isnan(loss):
            yield [("loss ", "accent" if view.of_training else "valid"), (figure(loss), "strong")]
    span = f"{batches.position:,}–{batches.positions[-1]:,}"
    read = f"draws {span} of a cycling loader" if view.stream.sampler.repeats else f"samples {span}"
    yield [(read, "")]
    if view.of_training and view.head.seq_length:
        yield [(f"{brief(batches.consumed_after * view.head.seq_length)} tokens", "")]
    norm = timeline.gradient.at(batches.first) if view.of_training else math.nan
    if not math.isnan(norm):
        yield [("grad norm ", "good"), (figure(norm), "")]
