import pytest

from support import cli, refusal, windows, write_corpus

pytestmark = pytest.mark.usefixtures("in_data")
RUN = "dump --seq-length 16 --train-iters 10 --global-batch-size 4 --iteration 1"
WEB = "--data-path corpora/web"
LISTS = (
    "--train-data-paths corpora/web --valid-data-paths corpora/web --test-data-paths corpora/web"
)


@pytest.mark.parametrize(
    "flag",
    [
        "--data-efficiency-curriculum-learning",
        "--random-ltd",
        "--repeated-dataloader",
        "--train-doc-idx-path x",
        "--use-dataset-only",
        "--reset-iteration",
        "--skip-train",
        "--eval-only",
        "--retro-add-retriever",
        "--loss-on-targets-only",
        "--noise-density 0.15",
        "--decoder-seq-length 8",
        "--fim-data",
        "--sft",
        "--phase-transition-iterations 5",
        "--mock-data",
        "--dataloader-type external",
        "--hybrid-context-parallel",
        "--tensor-parallel-num-weight-shards 2",
        "--null-tokenizer-pad-id 3",
        "--allow-ambiguous-pad-tokens",
        "--override-ckpt-iteration 0",
        "--perform-rl-step",
        "--yaml-cfg x",
        "--dataset-impl pairwise",
        "--train-impl dpo",
        "--pos-train-data-paths x",
        "--coord-check --use-mup",
        "pretrain_bert.py",
    ],
)
def test_what_is_not_modelled_is_refused_by_name(flag):
    assert f"{flag.split()[0]} is not modelled" in refusal(RUN, WEB, "--trainer megatron", flag)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (
            f"{WEB}",
            "--trainer bigscience|bridge|megatron|megatron-legacy|nemo|neox|olmo|olmo-core|",
        ),
        (f"{WEB} --trainer gpt", "not one of"),
        (f"{WEB} --trainer megatron --trainer-version 0.3", "0.19"),
        (f"{WEB} --trainer megatron --seq-lenght 8", "did you mean --seq-length"),
        (f"{WEB} --trainer megatron --seed 1.5", "--seed"),
        (f"{WEB} --trainer megatron --seq-length 1e9", "over the limit"),
        (f"{WEB} --trainer megatron --train-samples 40", "cannot be given together"),
        (f"{WEB} --trainer megatron --micro-batch-size 3", "not a multiple"),
        (f"{WEB} --trainer megatron --split 1,1,1,1", "--split"),
        (
            f"{WEB} --trainer megatron --trainer-version 0.19 --renormalize-blend-weights",
            "0.9, 0.10",
        ),
        (
            f"{WEB} --trainer megatron --trainer-version 0.11 --iterations-to-skip 2",
            "has no --iterations-to-skip",
        ),
        (f"{WEB} --trainer bigscience --rampup-batch-size 2 2 8", "needs --train-samples"),
        (f"{WEB} --trainer neox --micro-batch-size 2", "accumulation"),
        (f"{WEB} {LISTS}", "all three"),
        (f"{LISTS} --pack-impl unpacked", "label corpora"),
        (f"{LISTS} --train-data-weights 1 2", "2 entries for 1"),
        ("--trainer megatron --data-path corpora/wiki", "test range"),
        ("--trainer megatron --data-path msc://profile/x", "--path-map"),
        ("--trainer megatron --data-path 0 corpora/web 1 corpora/web", "above 0"),
        ("--trainer megatron --trainer-version 0.6 --train-data-path corpora/web", "always fail"),
        (
            "--trainer megatron --train-data-path corpora/web --split 9,1",
            "cannot be given together",
        ),
        (
            "--trainer megatron --data-args-path "
            "cases/megatron-core-data-args-file-nine-weights.txt",
            "--split",
        ),
        ("--trainer bigscience --data-path corpora/web corpora/code", "pairs"),
        ("--trainer bigscience --data-path 1 corpora/web 1 corpora/wiki", "holds no tokens"),
        ("--trainer megatron-legacy --data-path 1 corpora/web --eval-iters 0", "--eval-iters 0"),
        ("--train-weighted-split-paths 'train: 1 0.5:0.2 corpora/web'", "0.5:0.2"),
    ],
)
def test_settings_that_cannot_run(flags, cause):
    assert cause in refusal(RUN, flags)


def test_neox_1_crashes_where_the_newest_wraps():
    flags = (
        "corpora/wiki --trainer neox --split 1 --seq-length 23 --global-batch-size 12 "
        "--train-iters 12 --iteration 12"
    )
    assert "past the end" in refusal("dump", flags, "--trainer-version 1.0")
    assert windows(flags) == windows(flags, "--iteration 1")


@pytest.mark.parametrize(
    ("flags", "trainer", "assumed"),
    [
        (f"{WEB} --skip-train-iteration-range 1-2", "bigscience", False),
        (f"{WEB} --iterations-to-skip 3", "megatron", True),
        (f"{WEB} --trainer-version core_v0.10.1", "megatron", False),
        (LISTS, "neox", True),
    ],
)
def test_a_flag_that_only_one_trainer_has_names_it(flags, trainer, assumed):
    info = cli("info --json", flags).json
    assert (info["trainer"], info["trainer_version_assumed"]) == (trainer, assumed)


@pytest.mark.parametrize(
    ("flags", "remark"),
    [
        ("--skip-train-iteration-range 1-2", "skips no iteration"),
        ("--trainer-version 0.16 --iterations-to-skip 3 7", "batch of iteration 4, 8."),
        ("--trainer-version 0.17 --iterations-to-skip 3 7", "batch of iteration 3, 7."),
        ("--trainer megatron --rampup-batch-size 2 2 8", "ignores it"),
    ],
)
def test_misleading_flags_get_a_line(flags, remark):
    assert remark in cli("info", WEB, flags).out


def test_a_permutation_too_large_to_know_leaves_the_sample_ids(monkeypatch):
    monkeypatch.setattr("batchlens.order.shuffles._TORCH_LIMIT", 100)
    flags = f"{WEB} --trainer megatron --seq-length 16 --train-iters 9 --micro-batch-size 1"
    assert "not modelled" in refusal("dump", flags, "--dataloader-type cyclic --iteration 1")
    assert windows(flags, "--dataloader-type cyclic --sample 3") == windows(flags, "--sample 3")


def test_a_failing_part_stops_the_whole_blend(here):
    """One epoch of `b` gives 2 windows and two give 5, so the last would have to give 3."""
    write_corpus("b", [list(range(1, 13))])
    flags = (
        "dump --trainer megatron-legacy --trainer-version 23.04 --data-path 96 corpora/web 4 b "
        "--split 1 --seq-length 4 --train-samples 100 --sample 0"
    )
    assert "an assertion allows 0 to 2" in refusal(flags)
