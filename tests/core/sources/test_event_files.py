import itertools
import math
import random
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import written_logs
from batchlens.analysis.spikes import find_spikes
from batchlens.errors import BatchlensError, DataError
from batchlens.sources.arguments import parse_arguments
from batchlens.sources.inputs import Inputs
from batchlens.sources.readers import event_files
from batchlens.sources.source_config import ReadOptions
from support import DATA, case, cli, digest, refusal, windows
from written_events import (
    FOLDER,
    append,
    arguments,
    event,
    header,
    opening,
    record,
    scalar,
    sized,
    steps,
    text,
    texts,
)

pytestmark = pytest.mark.usefixtures("here")
REAL = sorted((DATA / "runs").rglob("events.out.tfevents.*"))
FLAGS = (
    "--trainer bigscience --data-path corpora/web --seq-length 32 --global-batch-size 8 "
    "--micro-batch-size 2 --train-iters 1000 --eval-iters 1 --eval-interval 100 --seed 7"
)


@pytest.fixture(params=["never", "always"])
def kernels(request, monkeypatch):
    monkeypatch.setenv("BATCHLENS_KERNELS", request.param)


def log_of(*sources, quickly=False):
    return Inputs.read(parse_arguments(list(map(str, sources))), quickly).log


def read(content):
    Path("file").write_bytes(content)
    return event_files.read([Path("file")], ReadOptions()).log


def info(*parts):
    outcome = cli("info --json", *parts)
    assert outcome.status == 0, outcome.err
    return outcome.json


def column(lines, name):
    return dict(zip(lines.iteration.tolist(), getattr(lines, name).tolist(), strict=True))


def losses(log):
    return column(log.curve, "loss")


@pytest.mark.parametrize("path", REAL, ids=lambda path: path.name)
def test_tensorboard_reads_the_same(path, kernels):
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    scalars, written = {}, {}
    for each in LegacyEventFileLoader(str(path)).Load():
        for value in each.summary.value:
            scalars.setdefault(value.tag, {}).setdefault(each.step, value.simple_value)
            if value.tag.endswith("/text_summary"):
                written[value.tag.split("/")[0]] = value.tensor.string_val[0].decode()
    lag = int("nemo" in str(path.relative_to(DATA)))
    tags = [
        ("lm loss", "grad-norm", "learning-rate", "lm loss validation"),
        ("reduced_train_loss", "grad_norm", "lr", "val_loss"),
    ][lag]
    theirs = [{step + lag: value for step, value in scalars[tag].items()} for tag in tags]
    log = log_of(path)
    ours = [column(log.curve, name) for name in ("loss", "gradient", "learning_rate")]
    assert [*ours, log.jobs[0].validation] == theirs
    counts = scalars["consumed_samples"].values() if lag else scalars["lm loss vs samples"]
    assert [count for count in log.curve.consumed if count >= 0] == list(counts)
    assert log.jobs[0].arguments.items() <= written.items()
    assert len(log.jobs[0].arguments) > len(written) - 10


def test_tensorboard_reads_what_the_tests_write():
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    path = append(1, text(5, "seed", 42), steps(300, 300, {300: 1.5}))
    _, seed, _, loss, *_ = LegacyEventFileLoader(str(path)).Load()
    assert (seed.step, seed.summary.value[0].tensor.string_val) == (5, [b"42"])
    assert (loss.step, loss.summary.value[0].tensor.float_val) == (300, [1.5])


@pytest.mark.parametrize("log", sorted((DATA / "logs").glob("*.log")), ids=lambda path: path.stem)
def test_the_arguments_of_every_trainer_give_its_case(log):
    written = log_of(log).jobs[0].arguments
    written = {name: value for name, value in written.items() if name.isidentifier()}
    if written.get("train_samples", "None") != "None":
        written["train_iters"] = log_of(log).jobs[0].train_iters
    append(1, texts(0, written), scalar(1, "train/lm_loss", 3))
    check = case(log.stem)["checks"][0]
    assert digest(windows(FOLDER, check["args"])) == check["sha256"]
    assert info(FOLDER)["warnings"] == []
    assert info(FOLDER, log)["warnings"] == []


def test_a_forks_validation_loss_is_that_of_its_first_group():
    group = "lm-loss-validation/{}/lm loss validation".format
    append(
        1,
        steps(1, 10),
        scalar(80, group("a") + " vs samples", 9, True),
        scalar(10, group("a") + " ppl", 9, True),
        scalar(10, "lm-loss-validation/lm loss test", 9),
        scalar(10, group("a"), 2.5, True),
        scalar(10, group("b"), 9, True),
        scalar(0, group("test"), 9, True),
        scalar(20, "lm-loss-validation/lm loss validation", 1.5),
    )
    assert log_of(FOLDER).jobs[0].validation == {10: 2.5, 20: 1.5}


def test_a_neox_job_resumed_before_its_first_loss():
    written = texts(0, {"log_interval": 100, "global_num_gpus": 1})
    append(1, written, *(scalar(i, "train/lm_loss", 3) for i in range(1, 60)))
    append(2, written, *(scalar(i, "train/lm_loss", 2) for i in range(51, 60)))
    append(2, scalar(55, "validation/lm_loss", 2.5), scalar(59, "test/lm_loss", 9))
    log = log_of(FOLDER)
    assert [leg.after for leg in log.surviving] == [0, 50]
    assert log.validation.iteration.tolist() == [55]


def test_a_count_that_float32_may_have_rounded_is_left_out():
    for step, count in enumerate([2**24 - 1, 2**24 + 1]):
        append(1, scalar(step, "reduced_train_loss", 3), scalar(step, "consumed_samples", count))
    assert column(log_of(FOLDER).curve, "consumed") == {1: 2**24 - 1, 2: -1}


def test_a_nan_is_a_spike_and_an_overflow_is_not():
    append(1, steps(1, 30), scalar(31, "learning-rate", 1), steps(32, 60, {50: math.nan}))
    assert [(s.onset, s.loss) for s in find_spikes(log_of(FOLDER))] == [(50, math.inf)]


def test_a_loss_is_one_iterations_and_no_mean():
    append(1, arguments(log_interval=20), steps(20, 800, {400: 9}, every=20))
    assert cli("triage --json", FOLDER).json["iteration_range"] == [390, 400]


def test_files_are_jobs_in_the_order_of_their_times():
    first = append(1, arguments(), steps(1, 150, {120: 9})).rename(FOLDER / "z")
    second = append(2, arguments(100, seed=5), steps(101, 130)).rename(FOLDER / "a")
    append(3, scalar(1, "Train/Samples/train_loss", 1))
    append(4, arguments(50))
    written_logs.append(written_logs.job(), written_logs.lines(1, 150))
    log = written_logs.append(written_logs.job(100, seed=5), written_logs.lines(101, 130))
    assert [leg.job.path for leg in log_of(second, FOLDER).surviving] == [first, second]
    assert [spike["peak"] for spike in info(FOLDER)["spikes"]] == [120]
    assert losses(log_of(FOLDER))[120] == 3
    for iteration in (100, 101):
        assert windows(FOLDER, "--iteration", iteration) == windows(log, "--iteration", iteration)


def test_a_resumed_job_tells_its_place_in_the_valid_stream():
    append(1, arguments(200, consumed_valid_samples=40), steps(201, 210))
    records = cli("dump --format jsonl --stream valid --iteration 300", FOLDER).records
    assert records[0]["sample"] == 40


@pytest.mark.parametrize("sources", ["run.sh tb", "tb run.sh"])
def test_curves_alone_leave_the_settings_alone(sources):
    Path("run.sh").write_text(f"python pretrain_gpt.py {FLAGS} --consumed-train-samples 0\n")
    append(1, steps(2, 40))
    append(2, steps(31, 50))
    alone, both = info("run.sh"), info(sources)
    for field in ("settings", "assumptions", "warnings"):
        assert both[field] == alone[field]
    assert both["provenance"] == "matches-log"
    assert windows(sources, "--range 1 50") == windows("run.sh --range 1 50")


def test_curves_alone_contradict_another_batch_size():
    append(1, steps(1, 5, batch=16))
    assert "consumed samples after iteration 1 as 16" in info(FOLDER, FLAGS)["warnings"][0]


@pytest.mark.parametrize("sources", ["train.log tb", "tb train.log"])
def test_a_log_keeps_its_failures_and_takes_the_curve(sources):
    saved = "successfully saved checkpoint at iteration 20 to x\n"
    every_tenth = (written_logs.lines(i, i) for i in range(10, 101, 10))
    written_logs.append(written_logs.job(), *every_tenth, saved, written_logs.FATAL)
    append(1, arguments(), steps(1, 85, {43: 9}))
    log = log_of(*sources.split())
    assert list(losses(log)) == [*range(1, 86), 90, 100]
    assert [losses(log)[i] for i in (43, 80, 90)] == [9, 3, 2]
    assert (log.checkpoints, log.final_failure.kind) == ([20], "nan")
    assert [(spike.before, spike.onset) for spike in find_spikes(log)] == [(42, 43)]
    assert info(sources)["provenance"] == "matches-log"


def test_a_rollback_in_the_log_undoes_the_event_file():
    written_logs.append(written_logs.job(), written_logs.lines(1, 90))
    log = written_logs.append(written_logs.job(50, seed=5), written_logs.lines(51, 60))
    append(1, arguments(), steps(1, 50), steps(51, 90, batch=9))
    assert [losses(log_of(log, FOLDER))[i] for i in (50, 60)] == [3, 2]
    assert not [w for w in info(log, FOLDER)["warnings"] if "tfevents" in w]


def test_the_curve_of_a_job_whose_log_is_lost_is_kept():
    log = written_logs.append(written_logs.job(50), written_logs.lines(51, 60))
    append(1, arguments(), steps(1, 55, {30: 9}))
    append(2, arguments(50), steps(51, 60))
    append(3, arguments(60), steps(61, 70))
    assert list(losses(log_of(log, FOLDER))) == list(range(1, 71))
    assert info(log, FOLDER)["warnings"] == []
    append(4, arguments(70, seed=5), steps(71, 80))
    assert "--job 4" in info(log, FOLDER)["warnings"][0]
    assert windows(log, FOLDER, "--iteration 75") == windows(log, "--seed 5 --iteration 75")


def test_a_log_without_arguments_takes_those_of_the_event_file():
    log = written_logs.append(written_logs.lines(21, 30))
    append(1, arguments(), steps(1, 40))
    assert windows(log, FOLDER, "--iteration 25") == windows(FOLDER, "--iteration 25")


@pytest.mark.parametrize("sources", ["train.log tb", "tb train.log"])
@pytest.mark.parametrize(
    ("changes", "batch", "warning"),
    [
        ({"seed": 5}, 8, "gives seed as 5, but train.log gives 42"),
        ({"data_path": written_logs.OTHER_WEIGHTS}, 8, "gives data_path as 0.4"),
        ({"data_path": ["0.75", "corpora/wiki", "0.25", "corpora/code"]}, 8, "gives data_path"),
        ({}, 16, "gives the consumed samples after iteration 1 as 16"),
    ],
)
def test_a_disagreement_is_a_contradiction(sources, changes, batch, warning):
    written_logs.append(written_logs.job(), written_logs.lines(1, 20))
    append(1, arguments(**changes), steps(1, 20, batch=batch))
    found = info(sources)
    assert warning in found["warnings"][0]
    assert found["provenance"] == "recomputed"


def test_following_byte_by_byte_gives_the_same_lines(kernels):
    path = append(1, arguments(), steps(1, 1))
    first = log_of(FOLDER)
    for byte in steps(2, 3):
        append(1, bytes([byte]))
        first.follower.poll()
    assert first.follower.poll() is None
    np.testing.assert_equal(tuple(first.follower.read().curve), tuple(log_of(path).curve))
    assert first.logged_until == 1


def test_following_reads_only_what_was_added_and_finds_new_jobs():
    path = append(1, arguments(), steps(1, 10))
    follower = log_of(FOLDER).follower
    path.write_bytes(b"x" * path.stat().st_size)
    append(1, steps(11, 12))
    assert follower.poll().logged_until == 12
    path.unlink()
    append(2, arguments(10), steps(11, 11))
    assert [job.resumed_after for job in follower.poll().jobs] == [0, 10]


def test_a_log_and_event_files_are_followed_as_one():
    log = written_logs.append(written_logs.job(), written_logs.lines(1, 10))
    append(1, arguments(), steps(1, 10))
    follower = log_of(FOLDER, log).follower
    assert follower.poll() is None
    written_logs.append(written_logs.lines(11, 20))
    assert losses(follower.poll())[20] == 2
    append(1, steps(11, 30))
    assert [losses(follower.poll())[20], follower.read().logged_until] == [3, 30]


def test_a_quick_read_takes_the_beginning_of_each_job():
    append(1, arguments(), steps(1, 600))
    append(2, arguments(600), steps(601, 610))
    log = log_of(FOLDER, quickly=True)
    assert not log.complete
    assert [len(job.lines.iteration) < 600 for job in log.jobs] == [True, True]
    whole = log.follower.poll()
    assert whole.complete
    assert column(whole.curve, "consumed") == {i: 8 * i for i in range(1, 611)}


def test_a_small_file_loads_neither_numba_nor_tensorboard():
    code = (
        "import sys; from batchlens_tui.cli import execute; execute(['info', sys.argv[1]]);"
        "sys.exit(bool({'numba', 'tensorboard'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", code, DATA / "runs/checkpoint-events"]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_a_cut_file_is_read_as_far_as_it_is_whole(kernels):
    records = [opening(), *(scalar(i, "lm loss", i) for i in range(1, 6))]
    ends = list(itertools.accumulate(map(len, records)))
    for size in range(ends[-1] + 1):
        whole, cut = sum(end <= size for end in ends[1:]), b"".join(records)[:size]
        if not whole:
            with pytest.raises(DataError, match="neither"):
                read(cut)
        else:
            assert losses(read(cut)) == {i: i for i in range(1, whole + 1)}
            assert len(losses(read(cut + bytes(4096)))) == whole


def test_a_cut_among_the_arguments_is_told():
    append(1, arguments()[:-100])
    assert "may end inside its arguments" in " ".join(info(FOLDER)["warnings"])


def test_every_changed_byte_is_refused_with_its_records_place(kernels):
    before, middle = opening() + scalar(1, "lm loss", 1), scalar(2, "lm loss", 2)
    for place, after in itertools.product(range(len(middle)), (b"", middle)):
        damaged = bytearray(middle)
        damaged[place] ^= 0x10
        with pytest.raises(DataError, match=f"damaged record at byte {len(before)}\\."):
            read(before + damaged + after)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (opening() + header(2**24 + 1), "over the limit of 16"),
        (opening() + header(2**64 - 1), "over the limit of 16"),
        (opening() + record(b"\x2a\x7f"), "damaged record at byte 40"),
        (opening() + record(b"\x10" + b"\xff" * 11), "damaged record at byte 40"),
        (opening() + bytes(100) + opening(), "damaged record at byte 40"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x1f\x8b" + b"packed" * 9, "unpack it"),
        (b"", "neither"),
    ],
    ids=itertools.count(),
)
def test_bad_files_get_one_message(content, message, kernels):
    append(1).write_bytes(content)
    assert re.search(message, refusal("info", FOLDER))


def test_endless_arguments_are_refused(monkeypatch):
    monkeypatch.setattr("batchlens.common.limits.EVENT_ARGUMENTS", 5)
    append(1, arguments())
    assert "arguments over the limit" in refusal("info", FOLDER)


def test_other_records_are_passed_over(monkeypatch):
    monkeypatch.setenv("BATCHLENS_KERNELS", "always")
    picture = record(event(1, "lm loss", sized(4, b"x" * (2**20 + 9))))
    odd_steps = scalar(-1, "lm loss", 9) + scalar(2**50, "lm loss", 9)
    assert losses(read(opening() + picture + odd_steps + scalar(2, "lm loss", 3))) == {2: 3}


def mutated(content, chance):
    """Mostly with sound checks, so that the damage reaches the code behind them."""
    events = []
    while content:
        (length,) = struct.unpack_from("<Q", content)
        events.append(bytearray(content[12 : 12 + length]))
        content = content[16 + length :]
    for data in chance.sample(events, chance.randint(1, 3)):
        place, count = chance.randrange(len(data)), chance.choice([1, 1, 1, 4])
        data[place : place + count] = chance.randbytes(chance.choice([count] * 5 + [0, 9]))
    if chance.random() < 0.2:
        chance.shuffle(events)
    return b"".join(map(record, events))


def test_fuzzed_files_end_in_a_result_or_a_message(monkeypatch):
    sound = opening() + arguments() + steps(1, 4) + scalar(4, "lm loss validation", 2)
    log = written_logs.append(written_logs.job(), written_logs.lines(1, 5))
    results = 0
    for seed in range(200):
        content, outcomes = mutated(sound, random.Random(seed)), []
        for choice in ("always", "never"):
            monkeypatch.setenv("BATCHLENS_KERNELS", choice)
            try:
                outcomes.append(repr(read(content)))
            except BatchlensError as error:
                outcomes.append(str(error))
        assert outcomes[0] == outcomes[1], seed
        results += outcomes[0].startswith("TrainingLog")
        if seed % 4 == 0:
            outcome = cli("info file", [log] * (seed % 8 == 0))
            assert outcome.status in (0, 2), seed
            assert "Unexpected" not in outcome.err, seed
    assert 20 < results < 180


@pytest.mark.parametrize(
    ("beside", "is_plain"),
    [("hparams.yaml", True), ("._events", True), ("train.log", False), ("web.idx", False)],
)
def test_a_folder_with_other_sources_is_not_taken(beside, is_plain):
    append(1)
    (FOLDER / beside).write_text("text")
    assert event_files.recognises_folder(FOLDER) is is_plain


def test_an_export_spares_event_files():
    path = append(1, arguments(), steps(1, 2))
    Path("renamed").write_bytes(content := path.read_bytes())
    assert cli("dump tb --iteration 1 --force --output-file", path).status == 2
    assert "--force" in refusal("dump tb --iteration 1 --output-file renamed")
    assert path.read_bytes() == Path("renamed").read_bytes() == content
