"""A number in a log that is cut between two digits is unknown, and never a smaller number."""

from pathlib import Path

import pytest

from batchlens.errors import DataError
from batchlens.sources.logs.follower import read_logs
from batchlens.sources.readers.log import settings_of
from support import DATA

pytestmark = pytest.mark.usefixtures("here")
CORE, NEOX = "logs/megatron-core-0.10-rampup-blend.log", "logs/neox-yaml-two-files.log"
SUMMARY, YAML = "runs/bridge-0.6-blend/train.log", "runs/bridge-0.2-cyclic/train.log"
NEMO = "runs/nemo-2.1-blend/train.log"
# The log, the text up to the cut, and what the number gives.
CUTS = [
    (CORE, f"  {'seq_length ':.<49} 3", "seq_length"),
    (CORE, "['0.3", "data_path"),
    (CORE, "lm loss: 9.8", "loss"),
    (NEOX, f"  {'train_iters ':.<33} 5", "train_iters"),
    (SUMMARY, "  train_iters: 2", "train_iters"),
    (SUMMARY, "total number of samples: 5", "samples"),
    (SUMMARY, "saved checkpoint from iteration      2", "saved"),
    (YAML, "  global_batch_size: 1", "global_batch_size"),
    (NEMO, "random_seed=1", "seed"),
    (NEMO, "6.942 | consumed_samples: 1", "consumed"),
    (NEMO, "reduced_train_loss: 6.9", "loss"),
    (NEMO, "val_loss: 6.9", "validation"),
]


def values_in(text, name):
    Path("a").write_text(text)
    try:
        job = read_logs([Path("a")]).jobs[0]
    except DataError:
        return set()
    figures = {
        "loss": [loss for loss in job.lines.loss.tolist() if loss > 0],
        "consumed": [count for count in job.lines.consumed.tolist() if count >= 0],
        "samples": [dataset.samples for dataset in job.datasets],
        "saved": job.saved,
        "validation": job.validation.values(),
    }
    if name in figures:
        return set(figures[name])
    given = settings_of(job).values.get(name)
    return {given.words} if given and given.words and not given.unknown else set()


@pytest.mark.parametrize(("log", "before", "name"), CUTS)
def test_a_cut_number_is_not_read_as_a_smaller_one(log, before, name):
    text = (DATA / log).read_text()
    at, whole = text.index(before) + len(before), values_in(text, name)
    assert whole
    assert text[at].isdigit()
    assert values_in(text[:at], name) <= whole
    for intrusion in ("[rank1]: hello\n", " > hello\n", "\nWARNING: hello\n", "\n"):
        assert values_in(text[:at] + intrusion + text[at:], name) <= whole, intrusion


def test_a_cut_iteration_is_not_where_the_job_resumed():
    loaded = "  successfully loaded checkpoint from c at iteration 1[rank1]: hello\n0\n"
    Path("a").write_text(loaded + " iteration 11/ 20 | lm loss: 2.0 |\n")
    assert read_logs([Path("a")]).jobs[0].resumed_after == 10
