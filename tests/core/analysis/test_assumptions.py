"""An assumption is listed exactly where another answer gives other windows."""

import random
import re
from pathlib import Path

import pytest

from batchlens import open_run
from support import DATA, cli, refusal, windows

pytestmark = pytest.mark.usefixtures("here")
FIELD = Path(__file__).parents[2] / "field/data/trainers"
RUN = "--seq-length 16 --train-iters 30 --eval-iters 1 --eval-interval 10 --split 8,1,1"
CORE = f"--trainer megatron --trainer-version 0.16 --global-batch-size 6 {RUN}"
LOG = (DATA / "logs/bigscience-rampup.log").read_text()


def assumed(*parts):
    return [each["flag"] for each in cli("info --json", *parts).json["assumptions"]]


def noted(*parts):
    return re.findall(r"--[\w-]+", cli("dump --range 1 30 --format jsonl", *parts).err)


@pytest.mark.parametrize("seed", range(12))
def test_the_processor_and_the_python_are_noted_only_where_they_matter(seed):
    chance = random.Random(seed)
    weights = [chance.randint(1, 9) / 10 for _ in range(3)]
    names = ["corpora/web", "corpora/code", "corpora/wiki"]
    core = [
        CORE,
        "--data-path",
        [word for pair in zip(weights, names, strict=True) for word in pair],
    ]
    neox = [
        f"--trainer neox --trainer-version newest --trainer-cpu x86 --global-batch-size 6 {RUN}",
        ["--train-data-paths", *names, "--train-data-weights", *weights],
        "--valid-data-paths corpora/web --test-data-paths corpora/web",
    ]
    for flags, flag, other in (core, "--trainer-cpu", "arm"), (neox, "--trainer-python", "3.12"):
        differs = windows(*flags, "--range 1 30") != windows(*flags, flag, other, "--range 1 30")
        assert (flag in noted(*flags)) == differs
        assert flag not in noted(*flags, flag, other)


def test_the_release_matters_only_if_another_reads_other_windows():
    flags = f"corpora/web --trainer megatron --global-batch-size 6 {RUN}"
    assert assumed(flags.replace("8,1,1", "1,0,0")) == []
    ramp = flags.replace("--train-iters 30", "--train-samples 99 --rampup-batch-size 2 2 20")
    assert assumed(ramp) == ["--trainer-version"]


def test_the_ranks_matter_only_if_the_batches_depend_on_them():
    flags = f"corpora/web {CORE} --micro-batch-size 1"
    assert assumed(flags) == []
    assert assumed(flags, "--dataloader-type cyclic") == ["--data-parallel-size"]
    assert assumed(flags.replace("--global-batch-size 6", "")) == ["--data-parallel-size"]


def test_a_counter_matters_to_the_valid_stream_alone():
    logs = FIELD / "time-limit-1.log", FIELD / "time-limit-2.log"
    assert "--consumed-valid-samples" in assumed(*logs)
    assert "Assumed" not in cli("dump --iteration 20", *logs).err
    stated = "--consumed-valid-samples 30 --stream valid --iteration 24"
    assert windows(*logs, stated) == windows(logs[1], stated)


def test_a_flag_that_no_trainer_has_is_named_and_not_called_harmless():
    outcome = cli(f"dump corpora/web {CORE} --sample 0 --hidden-size 8 --mystery-packing")
    assert "Ignored 1 flag that cannot change the data: --hidden-size\n" in outcome.err
    assert "No known trainer has --mystery-packing" in outcome.err
    row = f"  {'mystery_packing ':.<49} True\n"
    Path("a").write_text(LOG.replace("  train_tokens", row + "  train_tokens"))
    assert cli("info a --json").json["unrecognised"] == ["--mystery-packing"]


@pytest.mark.parametrize("log", sorted(FIELD.glob("[!m]*.log")), ids=lambda log: log.stem)
def test_the_trainers_own_logs_agree_and_hold_no_unknown_row(log):
    info = cli("info --json", log).json
    assert info["unrecognised"] == []
    assert [warning for warning in info["warnings"] if "but these settings" in warning] == []


@pytest.mark.parametrize(
    "flag",
    [
        "--no-seq-len-plus-one-tokens",
        "--data-file-list x",
        "--shuffle-sample-in-corpus",
        "--train-range-to-skip 1 2",
        "--data_type instruction",
        "--batch_iteration_offset 5",
    ],
)
def test_a_forks_flag_that_changes_windows_is_refused(flag):
    assert flag.split()[0].replace("_", "-") in refusal(f"dump corpora/web {CORE} --sample 0", flag)


def test_a_release_checkpoint_on_disk_needs_its_count():
    Path("ckpt").mkdir()
    Path("ckpt/latest_checkpointed_iteration.txt").write_text("release\n")
    flags = f"corpora/web {CORE} --load ckpt"
    assert "--consumed-train-samples" in refusal("dump --iteration 1", flags)
    started = windows(flags, "--consumed-train-samples 12 --iteration 1")
    assert started == windows(flags, "--finetune --iteration 3")


def test_the_log_does_not_agree_beside_an_absent_corpus_or_a_missed_request():
    Path("a").write_text(LOG.replace("corpora/web", "gone/web"))
    assert cli("info a --json").json["provenance"] == "recomputed"
    Path("b").write_text(re.sub(r"(validation: +)\d+", r"\g<1>7", LOG))
    assert "the valid samples requested" in cli("info b --json").json["warnings"][0]


def test_each_job_keeps_its_own_blend():
    head = LOG[: LOG.index("> setting random")]
    lines = re.findall(r"(?m)^ iteration .*\n", LOG)
    Path("a").write_text(head + "".join(lines[:30]))
    loaded = "  successfully loaded checkpoint from c at iteration 30\n"
    Path("b").write_text(head.replace("'0.3'", "'2.1'") + loaded + "".join(lines[30:]))
    info = cli("info a b --json").json
    assert [job["corpora"][0]["weight"] for job in info["jobs"]] == pytest.approx([0.3, 0.75])
    assert info["corpora"][0]["weight"] == pytest.approx(0.75)
    by_job = sum(job["corpora"][0]["epochs"] for job in info["jobs"])
    assert info["corpora"][0]["epochs"] == pytest.approx(by_job)
    run = open_run("a", "b")
    assert run.window(run.samples(40)[0], iteration=40).tolist() == run.batch(40)[0].tolist()
