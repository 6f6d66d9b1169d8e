import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from batchlens import open_run
from batchlens.order import builder
from support import DATA, case, cli, dump, random_documents, windows, write_corpus
from written_logs import OTHER_WEIGHTS, job, lines

pytestmark = pytest.mark.usefixtures("here")
BASE = "--split 1 --seq-length 32 --micro-batch-size 2 --global-batch-size 8 --train-iters 40"
CHANGES = [
    "--global-batch-size 4 --train-iters 80",
    "--train-iters 45",
    "--train-iters 90",
    "--train-iters 12",
    "--seed 1",
    "--trainer megatron-legacy",
    "--trainer bigscience",
    "--trainer megatron",
    "--skip 7-8",
    "--split 9,1",
    "--data-path 1 corpora/wiki 0.01 corpora/web",
    "--dataloader-type cyclic",
    "--data-parallel-size 2",
]


def everything_read(*flags):
    last = open_run(" ".join(flags).split()).segment.stream().schedule.last
    return dump(*flags, "--range 1", last)


@pytest.mark.parametrize("seed", range(30))
def test_compare_agrees_with_the_windows(seed):
    chance = random.Random(seed)
    data = chance.choice(["corpora/wiki", "1 corpora/wiki", "0.3 corpora/wiki 0.7 corpora/code"])
    first = f"--trainer {chance.choice(['bigscience', 'megatron'])} --data-path {data} {BASE}"
    change = CHANGES[seed % len(CHANGES)]
    pairs = zip(everything_read(first), everything_read(first, change), strict=False)
    expected = next((a["sample"] for a, b in pairs if a["tokens"] != b["tokens"]), None)
    outcome = cli("compare --json", first, "--to", change)
    assert outcome.json["first_difference"] == expected
    assert outcome.json["same_order"] == (expected is None)
    assert outcome.status == (expected is not None)


@pytest.mark.parametrize("trainer", ["bigscience", "megatron-legacy", "megatron"])
@pytest.mark.parametrize("data", ["corpora/wiki", "0.3 corpora/wiki 0.7 corpora/code"])
def test_the_range_that_keeps_the_order_is_tight(trainer, data):
    flags = f"--trainer {trainer} --data-path {data} --split 1 --seq-length 32"
    low, high = cli("compare --json --train-samples 400", flags, "--to --seed 1").json[
        "train_samples_keeping_order"
    ]

    def order(samples):
        return windows(flags, f"--train-samples {samples} --sample-id-range 0 60")

    assert order(low) == order(400) == order(high)
    assert order(low - 1) != order(400) != order(high + 1)


def test_a_large_run_is_built_only_to_find_a_difference(monkeypatch):
    write_corpus("big", np.random.RandomState(0).randint(1, 999, (100_000, 50)).tolist())
    flags = (
        "compare big --trainer neox --split 1 --seq-length 32 --global-batch-size 100 "
        "--train-iters 3000 --json --to"
    )
    with monkeypatch.context() as patch:
        patch.delattr(builder.Build, "run")
        assert cli(flags, "--global-batch-size 50 --train-iters 6200").json["same_order"]
    answer = cli(flags, "--train-iters 3200").json
    assert answer["first_difference"] == 0
    assert answer["reason"] == "corpus big now needs 3 epochs, not 2"


@pytest.mark.parametrize("trainer", ["megatron", "bigscience"])
def test_one_longer_document_is_found_where_it_first_shows(trainer):
    documents = random_documents(0, 60_000, longest=8)
    write_corpus("a", documents)
    documents[31_000].insert(0, 7)
    write_corpus("b", documents)
    flags = f"--trainer {trainer} {BASE} --data-path"
    one, other = (open_run(f"{flags} {name}".split()) for name in "ab")
    expected = next((n for n in range(320) if (one.window(n) != other.window(n)).any()), None)
    assert cli("compare --json", flags, "a --to --data-path b").json["first_difference"] == expected


def test_a_blend_built_on_another_processor():
    flags = f"--trainer megatron --data-path 0.6 corpora/wiki 0.4 corpora/code {BASE}"
    answer = cli("compare --json", flags, "--trainer-cpu x86 --to --trainer-cpu arm").json
    assert "processor" in answer["reason"]


def test_the_conformance_pair():
    kept, changed = (case(f"neox-order-{name}")["args"] for name in ("kept", "changed"))
    assert cli("compare", kept, "--to", changed).status == 1
    changes = "--train-iters 130 --global-batch-size 6 --data-parallel-size 2"
    assert cli("compare", DATA / "logs/neox-v1-pythia-shape.log", "--to", changes).status == 0


def test_an_order_written_out_is_the_same_order():
    flags = f"--trainer megatron --data-path 1 corpora/wide 2 corpora/web {BASE}"
    assert cli("dump", flags, "--range 1 40 --format indexed --output-file kept").status == 0
    kept = windows("kept --trainer preshuffled --global-batch-size 8 --range 1 40")
    assert kept == windows(flags, "--range 1 40")
    assert cli("compare", flags, "--to kept --trainer preshuffled").status == 0


def test_a_skip_that_cannot_be_placed_is_not_ignored():
    flags = "compare corpora/web --trainer bigscience --seq-length 32 --train-samples 400 --to"
    assert cli(flags, "--train-samples 410").status == 0
    assert "--global-batch-size" in cli(flags, "--skip 3-4").err


def test_more_ranks_mean_a_larger_batch_than_the_log_states():
    log = DATA / "logs/neox-yaml-two-files.log"
    assert cli("compare", log, "--to --data-parallel-size 4 --train-iters 25").status == 0


def test_it_names_the_changed_settings_and_what_was_read_before_the_change():
    first = f"--trainer megatron --data-path 3 corpora/wiki 1 corpora/code {BASE}"
    change = "--data-path 3 corpora/wiki 1.02 corpora/code"
    answer = cli("compare --json", first, "--to", change).json
    assert [setting["flag"] for setting in answer["settings"]] == ["--data-path"]
    assert "1.02" in answer["settings"][0]["new"]
    before = dump(first, "--sample-id-range 0", answer["first_difference"])
    read = Counter(record["documents"][0]["corpus"] for record in before)
    assert len(read) == 2
    assert {corpus["path"]: corpus["samples"] for corpus in answer["corpora_read"]} == read


def test_two_logs_are_compared_through_a_restart_that_changes_the_order():
    Path("a.log").write_text(job() + lines(1, 30))
    for name, changes in ("b", {"data_path": OTHER_WEIGHTS}), ("c", {"data_path": OTHER_WEIGHTS}):
        Path(f"{name}.log").write_text(job() + lines(1, 20) + job(20, **changes) + lines(21, 30))
    assert windows("a.log --iteration 21")[0] != windows("b.log --iteration 21")[0]
    for first, second in ("ab", "ba"):
        answer = cli(f"compare {first}.log --json --to {second}.log").json
        assert (answer["first_difference"], answer["first_different_iteration"]) == (160, 21)
        assert [setting["flag"] for setting in answer["settings"]] == ["--data-path"]
        assert "skip" not in answer["reason"]
    assert cli("compare b.log --json --to c.log").json["samples_compared"] == 8000


def test_flags_are_compared_from_the_last_change_of_order_and_it_says_so():
    Path("a.log").write_text(job() + lines(1, 20) + job(20, seed=1) + lines(21, 30))
    assert "Compared from iteration 21" in cli("compare a.log --to --seed 7").out
    assert cli("compare a.log --job 1 --json --to --seed 7").json["compared_from_iteration"] is None


def test_two_logs_other_arguments_are_listed():
    Path("a.log").write_text(job(lr=0.1, no_load_optim=True) + lines(1, 30))
    Path("b.log").write_text(job(lr=0.2, no_load_optim=None, seed=7) + lines(1, 30))
    assert cli("compare a.log --json --to b.log").json["other_arguments"] == [
        {"flag": "--lr", "old": "0.1", "new": "0.2"},
        {"flag": "--no-load-optim", "old": "True", "new": None},
    ]


def write_script(name, flags=""):
    launch = "torchrun --nproc_per_node 4 pretrain_gpt.py --use-mcore-models"
    Path(name).write_text(f"{launch} --data-path corpora/web {BASE} {flags}\n")


@pytest.mark.parametrize("flag", ["--seed 7", "--dataloader-type cyclic"])
def test_a_flag_that_the_second_script_leaves_out_has_its_default(flag):
    write_script("base.sh", flag)
    write_script("ablation.sh")
    assert windows("base.sh --iteration 1") != windows("ablation.sh --iteration 1")
    assert cli("compare base.sh --json --to ablation.sh").json["first_different_iteration"] == 1


@pytest.mark.parametrize(("flags", "status"), [("", 1), ("--seed 42", 0)])
def test_a_script_does_not_take_the_seed_of_the_log_that_it_is_compared_with(flags, status):
    log = job(data_path=["corpora/web"], split="1", train_iters=40) + lines(1, 30, None, 40)
    Path("a.log").write_text(log)
    write_script("next.sh", flags)
    assert cli("compare a.log --trainer megatron --to next.sh").status == status


def test_a_flag_typed_beside_the_first_script_holds_for_the_second_too():
    write_script("base.sh")
    write_script("copy.sh")
    assert cli("compare base.sh --seed 7 --to copy.sh").status == 0
