"""A small run whose loss follows its batches: it is their mean surprise, under known chances.

The batches are the library's own. The conformance cases hold those to the trainers'.
"""

from functools import cache
from pathlib import Path

import numpy as np

import batchlens
import written_logs
from support import write_corpus

IDS, BATCH = 500, 8
BLEND = ["0.5", "plain", "0.5", "fancy"]
_CHANCES = 1 / np.arange(1, IDS + 1) / np.sum(1 / np.arange(1, IDS + 1))


def write_corpora():
    for seed, name in enumerate(("plain", "fancy")):
        write_corpus(Path(name), documents(seed))


@cache
def documents(seed):
    """Some use rarer tokens than others, and those of a higher seed do on the whole."""
    chance, found = np.random.default_rng(seed), []
    for length in np.random.default_rng(99).integers(30, 120, 1500):
        odds = _CHANCES ** (chance.uniform(0.5, 1.5) - seed % 2 * 0.3)
        found.append(chance.choice(IDS, length, p=odds / odds.sum()).tolist())
    return found


def header(resumed_after=0, **changes):
    return written_logs.job(resumed_after, **({"data_path": BLEND} | changes))


def losses(last, noise=0.1, flags="", **changes):
    """Return the loss of each iteration up to the last, of a run with these settings."""
    Path("truth.log").write_text(header(**changes) + written_logs.lines(1, 1))
    stream = batchlens.open_run("truth.log", flags.split()).segment.stream()
    samples = np.concatenate([reads.samples for reads in stream.reads_of_iterations(1, last)])
    surprise = -np.log(_CHANCES[stream.read(samples).tokens]).reshape(last, -1).mean(axis=1)
    iterations = np.arange(1, last + 1)
    figures = surprise + 20 / (iterations + 10) + np.random.default_rng(0).normal(0, noise, last)
    return dict(zip(iterations.tolist(), figures.tolist(), strict=True))


def lines(figures, first=1, last=None, every=1, rates=None):
    """Each line gives the mean loss since the line before."""
    text = []
    for i in range(first + every - 1, (last or max(figures)) + 1, every):
        loss = np.mean([figures[i - back] for back in range(every)])
        text.append(
            f" iteration {i:8}/    1000 | consumed samples: {BATCH * i:12} | "
            f"learning rate: {(rates or {}).get(i, 0.001):.3E} | lm loss: {loss:.6E} |\n"
        )
    return "".join(text)


def write_log(*parts):
    written_logs.LOG.write_text("".join(parts))
    return written_logs.LOG


def give_both_corpora_one_name():
    """Move them to plain-text/train and fancy-text/train, and return the flag that finds them."""
    for name in ("plain", "fancy"):
        Path(f"{name}-text").mkdir()
        for suffix in (".bin", ".idx"):
            Path(name + suffix).rename(f"{name}-text/train{suffix}")
    return "--path-map plain=plain-text/train fancy=fancy-text/train"
