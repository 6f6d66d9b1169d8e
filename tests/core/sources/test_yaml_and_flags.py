import random
from pathlib import Path

import pytest

from batchlens.sources.flags import matters, near_miss
from batchlens.sources.logs.follower import read_logs
from support import DATA, cli, refusal, windows

pytestmark = pytest.mark.usefixtures("here")
BLOCK = (
    "data-path: corpora/web\nseq_length: 16\ntrain_iters: 9\ntrain_micro_batch_size_per_gpu: "
    "4\ngas: 8\n"
)
RUN = (
    "--trainer neox --data-path corpora/web --seq-length 16 --train-iters 9 --global-batch-size "
    "8 --iteration 2"
)


def test_the_batch_depends_on_ranks_that_yaml_does_not_state():
    Path("a.yml").write_text(BLOCK)
    assert cli("info a --json").json["global_batch_size"] is None
    assert "--data-parallel-size" in refusal("dump a.yml --iteration 2")
    assert windows("a.yml --data-parallel-size 2 --iteration 2") == windows(RUN)
    Path("b").write_text('{"global-num-gpus": 8, "model-parallel-size": 4,}')
    assert windows("a.yml b --iteration 2") == windows(RUN)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("train_iters: 5", "repeats a key"),
        ("curriculum_learning: {enabled: true}", "not modelled"),
        ("deepspeed_extra_args: {data_efficiency: {enabled: true}}", "not modelled"),
        ("seed: [1, 2]", "--seed (from b.yml)"),
        ("{seed: 1\nx", "not valid YAML"),
        ("seed: " + "[" * 200, "limit"),
        ("a: &a [*a]", "limit"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_yaml_that_is_refused(second, cause):
    Path("a.yml").write_text(BLOCK)
    Path("b.yml").write_text(second)
    assert cause in refusal("info a.yml b.yml")


def test_damaged_yaml_ends_in_a_result_or_a_clear_error():
    chance = random.Random(0)
    whole = (DATA / "cases/neox-yaml-two-files-local.yml").read_text()
    for _ in range(200):
        at = chance.randrange(len(whole))
        Path("a.yml").write_text(
            whole[:at]
            + chance.choice([*'{}[]:,"&*!?\t\0', "null", "-1", ".nan", "2026-13-45"])
            + whole[at + chance.randint(0, 6) :]
        )
        assert cli("info a.yml --seq-length 8 --global-batch-size 4").status in (0, 2)


@pytest.mark.parametrize(
    "spelling",
    [
        "--seq_length=16 --train_iters 9e0",
        "--seq-length 99 --seq-length 1_6",
        "--data-path corpora/web.idx",
        "—seq-length 16 \\\\",
        "--num-layers 24 --fp16 --lr -1e-4 -u --save some/where",
    ],
)
def test_flags_as_people_type_them(spelling):
    assert windows(RUN, spelling) == windows(RUN)


def test_a_pasted_command_line_counts_what_it_ignores():
    outcome = cli("dump --format jsonl torchrun --nproc_per_node 8 pretrain_gpt.py --fp16", RUN)
    assert len(outcome.records) == 8
    assert outcome.err.startswith("Ignored 1 flag")


def test_no_real_flag_is_taken_for_a_misspelling():
    names = {
        name for log in (DATA / "logs").iterdir() for name in read_logs([log]).jobs[0].arguments
    }
    derived = {"data_sharding"} | {name for name in names if "weighted_split" in name}
    assert len(names) > 1000
    assert {
        name: near_miss(name) for name in names - derived if not matters(name) and near_miss(name)
    } == {}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "does not exist"), ("", "is empty"), ("Dear diary", "is not a corpus")],
)
def test_a_source_that_is_nothing(content, cause):
    if content is not None:
        Path("x").write_text(content)
    assert cause in refusal("info x")


def test_a_corpus_named_over_lists_is_not_silently_another_order():
    outcome = cli("info", DATA / "logs/neox-v1-pythia-shape.log", "corpora/web")
    assert "--path-map" in outcome.err
