"""Seeded random configurations, against the slow reference and the invariants."""

import json
import math
import random
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import batchlens
import reference
from batchlens import open_run
from support import (
    PROGRAM,
    cli,
    dump,
    random_documents,
    read_corpus,
    refusal,
    windows,
    write_corpus,
)

pytestmark = pytest.mark.usefixtures("here")
NEW_TRAINER = """
from batchlens.order.epochs import EpochRule
from batchlens.config.config import Affects, Setting
from batchlens.trainers.megatron_family import FAMILY, MegatronFamily
from batchlens.config.kinds import REAL

THRESHOLD = Setting("eager_threshold", REAL, "", Affects.ORDER)

class Eager(MegatronFamily):
    name = "eager"

    @classmethod
    def settings(cls, version):
        return (*FAMILY, THRESHOLD)

    def _epoch_rule(self, stream):
        return EpochRule(self.config[THRESHOLD])
"""
THRESHOLDS = {"bigscience": 0.95, "megatron-legacy": 0.8, "megatron": 0.8, "neox": None}


@pytest.mark.parametrize("trainer", THRESHOLDS)
@pytest.mark.parametrize("seed", range(10))
def test_one_corpus(trainer, seed):
    chance = random.Random(seed)
    documents = [d * chance.choice([0, 1, 1, 1, 9]) for d in random_documents(seed, 25)]
    length, request = chance.randint(1, 70), chance.randint(1, 150)
    expected, overhangs = reference.packed_windows(
        documents, request, length, seed, THRESHOLDS[trainer]
    )
    flags = (
        f"--trainer {trainer} --split 1 --seq-length {length} --seed {seed} --train-iters "
        f"{request} --global-batch-size 1 --sample-id-range 0 {len(expected)}"
    )
    if overhangs and trainer == "bigscience":
        assert "assertion" in refusal("dump", write_corpus("a", documents), flags)
    else:
        assert windows(write_corpus("a", documents), flags) == expected


@pytest.mark.parametrize("seed", range(8))
def test_a_core_blend(seed):
    chance = random.Random(seed)
    weights = np.array([round(chance.uniform(0.1, 3), 2) for _ in range(chance.randint(2, 10))])
    corpora = [random_documents(seed * 20 + n, 30) for n in range(len(weights))]
    shares = weights / weights.sum()
    sizes = [math.ceil(200 * share) for share in shares]
    parts = [
        reference.packed_windows(c, math.ceil(size * 1.005), 8, 1234, 0.8)[0]
        for c, size in zip(corpora, sizes, strict=True)
    ]
    expected = [parts[p][i] for p, i in reference.blend_choices(shares / shares.sum(), sum(sizes))]
    paths = [word for n, c in enumerate(corpora) for word in (weights[n], write_corpus(f"c{n}", c))]
    flags = "--trainer megatron --split 1 --seq-length 8 --train-samples 200 --sample-id-range 0"
    assert windows(flags, len(expected), "--data-path", paths) == expected


@pytest.mark.parametrize("trainer", THRESHOLDS)
def test_each_token_of_an_epoch_is_an_input_once_and_neighbours_share_one(trainer):
    numbered = iter(range(10**6))
    documents = [[next(numbered) for _ in tokens] for tokens in random_documents(1, 40)]
    total = next(numbered)
    count = (total - 1) // 7
    rows = windows(
        write_corpus("a", documents),
        f"--trainer {trainer} --split 1 --seq-length 7 --train-iters 9 --global-batch-size 1 "
        f"--sample-id-range 0 {count}",
    )
    inputs = Counter(token for row in rows for token in row[:-1])
    assert (len(inputs), set(inputs.values())) == (7 * count, {1})
    assert len({row[-1] for row in rows} & {row[0] for row in rows}) == count - 1


@pytest.mark.parametrize(
    "flags",
    [
        "--trainer bigscience --train-iters 30 --skip-train-iteration-range 3-4 --skip 9-11",
        "--trainer megatron-legacy --train-iters 30 --dataloader-type cyclic --no-data-sharding",
        "--trainer megatron-legacy --trainer-version microsoft --train-iters 30 "
        "--dataloader-type cyclic --train-data-exact-num-epochs 1",
        "--trainer megatron --train-iters 30 --iterations-to-skip 2 3",
        "--trainer neox --train-epochs 3",
    ],
)
def test_a_samples_iterations_are_those_that_read_it(flags):
    words = (
        "corpora/wiki --split 1 --seq-length 32 --micro-batch-size 2 --data-parallel-size 4 "
        f"--global-batch-size 8 {flags}"
    )
    run, read = open_run(words.split()), {}
    for record in dump(words, "--range 1", run.segment.stream().schedule.last):
        read.setdefault(record["sample"], []).append(record["iteration"])
    assert len(read) > 90
    assert {sample: run.iterations(sample) for sample in read} == read


def test_decreased_batches_add_up_as_rounded():
    flags = (
        "--trainer megatron --trainer-version 0.12 --micro-batch-size 4 --global-batch-size 10 "
        "--decrease-batch-size-if-needed --train-samples 100"
    )
    answer = cli("convert --json --iteration 3", flags).json
    assert (answer["train_iters"], answer["spans"][0]["sample_ids"]) == (10, [16, 24])


def test_padding_and_labels_carry_no_loss():
    write_corpus("text", [[5, 6, 0], [7, 0]])
    write_corpus("labels", [[-100, -100, 0], [7, 0]], "int32")
    lists = {
        f"{s}_{kind}data_paths": path
        for s in ("train", "valid", "test")
        for kind, path in (("", "text"), ("label_", "labels"))
    }
    run = open_run(pack_impl="unpacked", seq_length=5, train_iters=4, global_batch_size=1, **lists)
    window = next(w for w in map(run.read, range(4)) if w.tokens[0] == 5)
    assert window.tokens.tolist() == [5, 6, 0, 7, 0, 0]
    assert [span.document for span in window.documents] == [0, 1, None]
    assert window.without_loss().tolist() == [False, True, False, False, True, True]
    assert window.without_loss(masking_eod=0).tolist() == [False, True, False, True, True, True]


def test_a_new_trainer_is_one_file_and_one_line(tmp_path):
    package = shutil.copytree(Path(batchlens.__file__).parent, tmp_path / "batchlens")
    (package / "trainers/eager.py").write_text(NEW_TRAINER)
    listing = package / "trainers/__init__.py"
    listing.write_text(listing.read_text() + "from .eager import Eager\nTRAINERS += (Eager,)\n")
    flags = (
        "dump corpora/wiki --split 1 --seq-length 32 --train-samples 120 --sample-id-range 0 120 "
        "--eager-threshold 0.1 --format jsonl"
    )
    done = subprocess.run([*PROGRAM, *flags.split()], capture_output=True, text=True)
    expected = reference.packed_windows(read_corpus("corpora/wiki"), 120, 32, 1234, 0.1)[0]
    assert [json.loads(line)["tokens"] for line in done.stdout.splitlines()] == expected[:120], (
        done.stderr
    )
