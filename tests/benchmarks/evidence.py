"""How often `confirm`, the spikes and triage's causes are right, on losses that models really had.

It trains a small transformer, which takes a few minutes. To measure other runs too, set
BATCHLENS_BENCH_RUNS to a folder that has a folder of logs for each. A `planted.json` beside a
run's corpora, `[{"it": ITERATION}, ...]`, says where its loss has reason to jump.
"""

import json
import logging
import os
import random
from collections import Counter
from pathlib import Path

import numpy as np

import batchlens
from batchlens.analysis.confirm.line_check import LineChecker
from batchlens.analysis.spikes import find_spikes
from benchmarks import confirm_speed
from benchmarks.measuring import judge, show

_WRONG_ORDERS, _WRONG_ORDERS_OF_OTHERS = 1000, 100
_WHOLE_RUNS = 5
_STRETCH, _WARM_UP = 50, 100
_CLEAR = 4  # Standard deviations.


def run(folder):
    from benchmarks import transformer  # It needs torch.

    confirm_speed.run(folder)
    transformer.train(folder / "transformer")
    rates([folder / "transformer" / "train.log"], "Our own transformer")
    given = os.environ.get("BATCHLENS_BENCH_RUNS")
    for each in sorted(Path(given).iterdir()) if given else ():
        logs = sorted(each.glob("*.log"))
        if logs:
            rates(logs, each.name, _WRONG_ORDERS_OF_OTHERS)


def rates(logs, name, wrong_orders=_WRONG_ORDERS):
    logging.getLogger("batchlens").setLevel(logging.ERROR)  # A wrong order earns warnings.
    run = batchlens.open_run(logs)
    print(f" {name}: {len(run.log.curve.iteration):,} lines")
    _right_order(run)
    if _stretches(run):
        _wrong_orders(logs, run, wrong_orders)
        _spikes(run)


def _stretches(run):
    """Return ranges of 50 lines after the warm-up, each within one job."""
    found = []
    for leg in run.log.line:
        lines = leg.job.curve.until(leg.until).iteration
        lines = lines[lines > _WARM_UP].tolist()
        for start in range(0, len(lines) - _STRETCH + 1, _STRETCH):
            found.append((lines[start], lines[start + _STRETCH - 1]))
    return found


def _tally(results):
    counts = Counter(results)
    return ", ".join(f"{count:,} {result}" for result, count in sorted(counts.items()))


def _right_order(run):
    whole = batchlens.confirm(run)
    show("the right order", f"{whole['result']}: R {whole['correlation']}, {whole['lines']} lines")
    checker = LineChecker(run)
    results = [checker.check(stretch).result for stretch in _stretches(run)]
    show(f"  in stretches of {_STRETCH} lines", _tally(results))


def _wrong_orders(logs, run, count):
    seeds, results = random.Random(0).sample(range(10**4, 10**6), count), []
    for seed in seeds:
        checker = LineChecker(batchlens.open_run(logs, seed=seed))
        results += [checker.check(stretch).result for stretch in _stretches(run)]
        if len(results) >= count:
            break
    fits = results[:count].count("fits")
    judge(f"{count:,} stretches of other seeds' orders that fit", fits, "", "<=", 1)
    wholes = [batchlens.open_run(logs, seed=seed) for seed in seeds[:_WHOLE_RUNS]]
    show("other seeds, the whole log", _tally(batchlens.confirm(w)["result"] for w in wholes))

    batch = len(run.samples(1))
    shifts, mended = (1, 3, batch, 2 * batch + 5), 0
    for shift in shifts:
        better = batchlens.confirm(batchlens.open_run(logs, consumed_train_samples=shift))["better"]
        mended += better == ["--consumed-train-samples", "0"]
    show("shifted counters for which the right one is named", f"{mended} of {len(shifts)}")


def _planted(run):
    file = run.prefixes[0].parent / "planted.json"
    return json.loads(file.read_text()) if file.exists() else []


def _spikes(run):
    curve = run.log.curve
    spikes = [spike for spike in find_spikes(run.log) if spike.onset > _WARM_UP]
    planted = _planted(run)
    reasons = [each["it"] for each in planted] + [leg.after + 1 for leg in run.log.line[1:]]
    unexplained = [s for s in spikes if not any(0 <= s.onset - at <= 1 for at in reasons)]
    lines = int((curve.iteration > _WARM_UP).sum())
    listed = ", ".join(f"{spike.noun} at {spike.onset}" for spike in unexplained)
    show("spikes with no planted cause or restart", f"{len(unexplained)} in {lines:,}  {listed}")
    clear = [each for each in planted if _rise(curve, each["it"]) > _CLEAR]
    if not clear:
        return
    onsets = {spike.onset for spike in spikes}
    found = sum(bool(onsets & {each["it"], each["it"] + 1}) for each in clear)
    show(f"planted rises of over {_CLEAR} SD that are listed", f"{found} of {len(clear)}")
    right = 0
    for each in clear:
        causes = batchlens.triage(run, (each["it"] - 10, each["it"] + 1))["causes"]
        wanted = "learning-rate" if each["kind"] == "learning rate" else "unusual-data"
        right += bool(causes) and causes[0]["kind"] == wanted
    show("  with their true cause named first", f"{right} of {len(clear)}")


def _rise(curve, iteration):
    """Return how far the loss there or just after is above the 20 lines before, in robust SD."""
    place = int(curve.iteration.searchsorted(iteration))
    steps = np.diff(curve.loss[max(0, place - 100) : place])
    noise = 1.4826 * np.median(np.abs(steps - np.median(steps))) / 2**0.5
    return (curve.loss[place : place + 2].max() - np.median(curve.loss[place - 20 : place])) / noise
