"""A corpus's histogram of document lengths, as rows."""

from collections.abc import Iterator

from batchlens.analysis.verify.corpus_checks import CheckedCorpus
from batchlens.analysis.verify.plain_data import histogram
from batchlens.common.phrases import percent
from batchlens_tui.app.model.chart import BARS
from batchlens_tui.app.model.rows import Row

_LEAST_FOR_SHARE = 7


def length_chart(checked: CheckedCorpus, style: str, width: int, height: int) -> list[Row]:
    """Return bars of the documents by their length, in powers of two."""
    bins = histogram(checked.survey)
    step = max(2, min(8, width // len(bins)))
    tallest = max(count for _, count in bins)

    def bars(level: int) -> Iterator[str]:
        for _, count in bins:
            eighths = -(-count * 8 * height // tallest) - 8 * level
            yield BARS[max(0, min(8, eighths))] * (step - 1) + " "

    rows: list[Row] = [[("".join(bars(level)), style)] for level in reversed(range(height))]
    every = -(-6 // step)
    starts = [lengths.start for lengths, _ in bins[::every]]
    labels = (f"{start >> 10}K" if start >> 10 else str(start) for start in starts)
    ruler = "".join(label.ljust(step * every) for label in labels)
    rows = [[("Documents by length, in tokens", "quiet")], *rows, [(ruler, "quiet")]]
    if step >= _LEAST_FOR_SHARE:
        total = sum(count for _, count in bins)
        rows.append([("".join(percent(count, total).ljust(step) for _, count in bins), "")])
    return rows
