"""Measuring a range, and reading controls until the verdict on it is firm."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np

from batchlens.analysis.triage.baseline import Baseline, Measured, baseline_of, cost_of_baseline
from batchlens.analysis.triage.rarity import rarities
from batchlens.analysis.triage.results import Triage
from batchlens.analysis.triage.signals import SIGNALS
from batchlens.analysis.triage.significance import Significance
from batchlens.analysis.triage.suspects import SuspectList
from batchlens.common.arrays import Array, Bools, Ints, groups, joined
from batchlens.common.progress import report
from batchlens.errors import SettingError
from batchlens.run.fetch_cost import cost_of_windows
from batchlens.run.run import Run
from batchlens.run.stream import NEVER, Reads, Stream
from batchlens.storage.allowance import announce

MOST_WINDOWS = 2**21
_FIRST_CONTROLS, _FIRST_TOKENS = 4096, 2**23
_RANGES_OF_CONTROLS = 40  # So many can show by rank alone that one window is rare.
_CHEAP_CONTROLS = 2**16  # A small range may have so many all the same.
_MOST_CONTROLS = 2**17
_USUAL_TOKENS, _MOST_TOKENS = 2**26, 2**28
_CLOSE = 0.1  # Only a crowd of this chance or less is worth more than the usual tokens.
_GROWTH = 3
_LEAST_IN_POOL = 256

OnFirst = Callable[[Triage], object]


def triage(
    run: Run,
    stream: Stream,
    reads: Iterable[Reads],
    on_first: OnFirst | None = None,
    onset: Collection[int] = (),
) -> Triage:
    """Compare some windows with others of the same corpora.

    If the verdict needs more controls than the first few, `on_first` gets the suspects so far.
    `onset` are the iterations to which the log points.
    """
    asked = _collected(reads)
    if not len(asked.samples):
        return Triage(0, [])
    baseline = baseline_of(run, stream, _width(stream, asked.samples))
    parts, items = stream.dataset.choose(asked.samples)
    usual_count = _usual_count(len(parts), baseline.width)
    counts = _control_counts(len(parts), baseline.width)
    of_baseline = cost_of_baseline(stream, counts[-1], baseline.width)
    announce("Triage", [cost_of_windows(stream, len(parts)), of_baseline])
    order = baseline.arranged(parts)
    asked = asked.select(order)
    examined = {part: items[places] for part, places in groups(parts)}
    measuring = baseline.measure(parts[order], items[order])
    measured = _gathered("Examining the windows", measuring, len(parts))

    at_onset = np.isin(asked.iterations, list(onset))
    for count in counts:
        quotas = _quotas(baseline, examined, count)
        reading = baseline.controls(quotas, examined)
        controls = _gathered("Comparing with the run's other windows", reading, count)
        significance, usual = _weighed(baseline, measured, controls, asked.iterations, at_onset)
        suspect_list = SuspectList(
            baseline, asked, measured, significance, usual, _batch_size(stream, asked)
        )
        given = Counter(controls.part.tolist())
        none_left = all(given[part] < quota for part, quota in quotas.items())
        is_close = not significance.odd_groups and significance.nearest_miss < _CLOSE
        is_enough = count >= usual_count and not is_close
        if significance.is_firm or none_left or is_enough or count == counts[-1]:
            break
        if on_first and count == counts[0]:
            on_first(_result(run, stream, suspect_list, is_firm=False))
    return _result(run, stream, suspect_list, is_firm=True)


def _collected(reads: Iterable[Reads]) -> Reads:
    kept, count = [], 0
    for some in reads:
        kept.append(some)
        count = count + len(some.samples)
        if count > MOST_WINDOWS:
            raise SettingError(
                f"Triage takes at most {MOST_WINDOWS:,} windows at a time: narrow the range"
            )
    return Reads(*(joined([some[n] for some in kept]) for n in range(len(Reads._fields))))


def _width(stream: Stream, samples: Ints) -> int:
    width = stream.window_length or len(stream.read(samples[:1]).tokens)
    stored = stream.dataset.parts[0].corpus
    if not stream.window_length and stored.stored_tokens != len(stored) * width:
        raise SettingError(
            f"Triage compares windows of one length, and the documents of {stored.name} differ: "
            "name a run by its log, its script or its flags"
        )
    if width < 3:
        raise SettingError("Windows of fewer than 3 tokens are too short to judge")
    return width


def _gathered(task: str, source: Iterator[Measured], total: int) -> Measured:
    pieces, done = [], 0
    for piece in source:
        pieces.append(piece)
        done += len(piece.item)
        report(task, min(done, total), total)
    return Measured.joined(pieces)


def _usual_count(examined: int, width: int) -> int:
    """Return how many controls are read at most, unless the verdict is close."""
    affordable = _USUAL_TOKENS // width
    if 2 * examined > affordable:  # Twice as many would tell hardly more.
        return min(examined, affordable)
    return affordable


def _control_counts(examined: int, width: int) -> list[int]:
    """Return how many controls each round compares with."""
    usual = _usual_count(examined, width)
    cheap = min(_CHEAP_CONTROLS, _USUAL_TOKENS // width)
    budget = min(max(_RANGES_OF_CONTROLS * examined, cheap), _MOST_CONTROLS, _MOST_TOKENS // width)
    counts = [max(1, min(_FIRST_CONTROLS, _FIRST_TOKENS // width))]
    while counts[-1] < budget:
        limit = min(budget, usual) if counts[-1] < usual else budget
        counts.append(min(limit, counts[-1] * _GROWTH))
    return counts


def _quotas(baseline: Baseline, examined: dict[int, Ints], count: int) -> dict[int, int]:
    """Return how many controls each part gives: its share of the range, so no other is opened."""
    parts = list(examined)
    sizes = np.array([len(items) for items in examined.values()])
    pools = baseline.pools[parts]
    least = min(count, _LEAST_IN_POOL) / np.bincount(pools, sizes)[pools]
    quotas = np.ceil(sizes * np.maximum(count / sizes.sum(), least)).astype(int)
    return dict(zip(parts, quotas.tolist(), strict=True))


def _weighed(
    baseline: Baseline, measured: Measured, controls: Measured, iterations: Ints, at_onset: Bools
) -> tuple[Significance, dict[int, Array]]:
    """Return the weighing of the range, and each pool's median of each signal."""
    both = Measured.joined([measured, controls])
    rarity, usual = both.values, {}  # Each measure is overwritten by its rarity, to save memory.
    for pool, rows in groups(baseline.pools[both.part]):
        others = rows[rows >= len(iterations)]
        reference = others if len(others) >= _LEAST_IN_POOL else rows
        usual[pool] = np.median(both.values[reference], axis=0)
        for signal, column in zip(SIGNALS, rarity.T, strict=True):
            column[rows] = rarities(column[rows], column[reference], signal.margin)
    return Significance(rarity, both.keys, iterations, at_onset), usual


def _batch_size(stream: Stream, reads: Reads) -> int | None:
    last = int(reads.iterations.max())
    if last == NEVER:
        return None
    return stream.schedule.between(last, last)[0].size


def _result(run: Run, stream: Stream, suspect_list: SuspectList, is_firm: bool) -> Triage:
    suspects = sorted(suspect_list.suspects.values(), key=lambda s: (-s.score, s.sample))
    counts = Counter(suspect.iteration for suspect in suspects)
    iterations = np.unique(suspect_list.reads.iterations).tolist()
    result = Triage(
        examined=suspect_list.significance.examined,
        suspects=suspects,
        iterations={i: counts[i] for i in iterations if i != NEVER},
        evidence=list(suspect_list.evidence()),
        control_windows=suspect_list.significance.controls,
        is_firm=is_firm,
        is_of_blend=len(stream.dataset.parts) > 1,
        run=run if stream.name == "train" else None,
    )
    result.skip = result.skip_without()
    return result
