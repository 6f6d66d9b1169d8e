import gzip
import json
import random
import re
import shutil
from pathlib import Path

import pytest

import batchlens
from batchlens.sources.logs import follower, log_file
from support import DATA, case, cli, dump, refusal, windows

pytestmark = pytest.mark.usefixtures("here")
LOGS = sorted(path.stem for path in (DATA / "logs").iterdir())
BIGSCIENCE = (DATA / "logs/bigscience-rampup.log").read_text()
FLAGS = case("bigscience-rampup")["args"]


def each_line(change):
    return lambda text: "".join(map(change, text.splitlines(keepends=True))).encode()


MESSES = {
    "rank prefixes": each_line(lambda line: f"[default7]:{line}"),
    "srun prefixes": each_line(lambda line: f"  0: {line}"),
    "kubernetes": each_line(lambda line: f"2024-05-01T10:00:00.123Z stdout F {line}"),
    "a logger": each_line(lambda line: f"10:00:00.1 | INFO     | training:log:12 - {line}"),
    "docker": each_line(lambda line: json.dumps({"log": line, "stream": "stdout"}) + "\n"),
    "colours": each_line(lambda line: f"\x1b[1;32m{line[:-1]}\x1b[0m\n"),
    "twice": each_line(lambda line: line * 2),
    "interleaved": each_line(lambda line: line + "[INFO] [config.py]   seed ......... 7\n"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "stray bytes": lambda text: text.encode().replace(b"\n>", b"\n\xff\0\x80>"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "utf-16": lambda text: text.encode("utf-16"),
    "cut": lambda text: text[: text.rindex("elapsed time per") - 6].encode(),
}


@pytest.mark.parametrize("mess", MESSES)
@pytest.mark.parametrize(
    "name", ["bigscience-rampup", "megatron-core-0.10-rampup-blend", "neox-yaml-two-files"]
)
def test_logs_as_they_really_are(name, mess):
    Path("job").write_bytes(MESSES[mess]((DATA / f"logs/{name}.log").read_text()))
    assert windows("job --range 19 21") == windows(DATA / f"logs/{name}.log", "--range 19 21")
    assert cli("info job --json").json["provenance"] == "matches-log"


def test_lines_across_read_chunks(monkeypatch):
    whole = follower.read_logs([DATA / "logs/bigscience-rampup.log"]).jobs
    monkeypatch.setattr(log_file, "CHUNK", 97)
    (job,) = follower.read_logs([DATA / "logs/bigscience-rampup.log"]).jobs
    assert (job.arguments, job.lines.iteration.tolist()) == (whole[0].arguments, list(range(1, 61)))


def job_log(name, first, last, resumed=None, **changes):
    head = BIGSCIENCE[: BIGSCIENCE.index("> setting random")]
    for setting, value in changes.items():
        head = re.sub(rf"(?m)^(  {setting} \.+) .*", rf"\1 {value}", head)
    lines = [
        m[0]
        for m in re.finditer(r"(?m)^ iteration +(\d+)/.*\n", BIGSCIENCE)
        if first <= int(m[1]) <= last
    ]
    marker = (
        f"  successfully loaded checkpoint from ckpt at iteration {resumed}\n" if resumed else ""
    )
    Path(name).write_text(head + marker + "".join(lines))
    return name


def test_flags_supply_what_an_excerpt_lacks():
    Path("x.log").write_text("".join(re.findall(r"(?m)^ iteration .*\n", BIGSCIENCE)[20:30]))
    assert cli("info x.log --json").json["train_iters"] == 60
    assert cli("info x.log --json", FLAGS).json["provenance"] == "matches-log"
    outcome = cli("convert x.log --iteration 3", FLAGS, "--rampup-batch-size 8 8 300")
    assert outcome.status == 0
    assert "WARNING: x.log gives the consumed samples after iteration 21" in outcome.err


def test_a_default_seed_under_an_excerpt_is_said_loudly():
    Path("x.log").write_text("".join(re.findall(r"(?m)^ iteration .*\n", BIGSCIENCE)[20:30]))
    assert cli("info x.log --json").json["seed"] is None
    flags = "corpora/web --trainer bigscience --seq-length 32 --train-samples 99 --sample 0"
    assert "Assumed: --seed 1234 (the default" in cli("dump x.log", flags).err
    assert "Assumed" not in cli("dump x.log", flags, "--seed 1 --split 1").err


def test_a_fork_that_fills_in_the_middle_by_its_rate_alone():
    for rate, status in ("0.0", 0), ("0.5", 2):
        row = f"  {'fim_rate ':.<49} {rate}\n"
        Path("a").write_text(BIGSCIENCE.replace("  train_tokens", row + "  train_tokens"))
        assert cli("dump a --iteration 1").status == status


@pytest.mark.parametrize("order", ["a b", "b a"])
def test_a_plain_restart_changes_nothing(order):
    job_log("a", 1, 35), job_log("b", 31, 60, resumed=30)
    assert windows(order, "--range 1 60") == windows(FLAGS, "--range 1 60")
    assert cli("info --json", order).json["warnings"] == []


def test_a_restart_loses_the_shift_of_a_skip():
    skips = {"skip_train_iteration_range": "deque([[4, 6]])"}
    job_log("a", 1, 35, **skips), job_log("b", 31, 60, resumed=30, **skips)
    skipping = windows(FLAGS, "--skip-train-iteration-range 4-6 --range 1 30")
    assert windows("a b --range 1 30") == skipping
    assert windows("a b --range 31 60") == windows(FLAGS, "--range 31 60")
    twice = dump("a b --iteration 31")[0]["sample"]
    spans = cli("convert a b --json --sample", twice).json["spans"]
    assert [span["iterations"][0] for span in spans] == [30, 31]


def test_a_restart_with_another_seed_is_followed_and_said():
    job_log("a", 1, 35), job_log("b", 31, 60, resumed=30, seed=7)
    assert windows("a b --iteration 30") == windows(FLAGS, "--iteration 30")
    assert windows("a b --iteration 31") == windows(FLAGS, "--seed 7 --iteration 31")
    across = windows(FLAGS, "--range 29 30") + windows(FLAGS, "--seed 7 --range 31 32")
    assert windows("a b --range 29 32") == across
    assert "From iteration 31" in cli("dump a b --range 29 32").err
    assert windows("a b --job 2 --sample 5") == windows(FLAGS, "--seed 7 --sample 5")


def valid_samples(*parts):
    return [record["sample"] for record in dump(*parts, "--stream valid")]


def test_evaluation_carries_on_over_a_restart_that_changes_it():
    job_log("a", 1, 35), job_log("b", 31, 60, resumed=30, seed=7, eval_iters=1, eval_interval=10)
    start = len(valid_samples(FLAGS, "--iteration 20"))
    size = len(dump(FLAGS, "--iteration 40"))
    assert valid_samples("a b --iteration 40") == list(range(start, start + size))


def test_evaluation_that_cannot_be_placed_is_refused():
    job_log("a", 1, 35), job_log("b", 31, 60, resumed=30, eval_iters=1)
    assert "a restart changed" in refusal("dump a b --stream valid --iteration 40")
    job_log("c", 1, 60), job_log("d", 51, 59, resumed=60, train_samples=2400)
    Path("d").write_text(re.sub(r"iteration +5(\d)/", r"iteration 6\1/", Path("d").read_text()))
    assert "closing evaluation" in refusal("dump c d --stream valid --iteration 80")


def test_a_neox_job_that_tells_of_its_resume_only_by_its_loader():
    text = (DATA / "logs/neox-yaml-two-files.log").read_text()
    text = re.sub(r"(?m)^.*\| iteration +(\d|10)/.*\n", "", text)
    Path("a").write_text(text.replace("data start iteration to 0", "data start iteration to 20"))
    # It starts at step (10 × 2 // 20) × 2 of its loader, which gives 6 samples a step.
    assert valid_samples("a --iteration 20")[0] == 12


@pytest.mark.parametrize("skipped", [7, 8])
def test_gaps_in_the_log_show_how_skips_were_counted(skipped):
    text = (DATA / "logs/megatron-core-blend-three.log").read_text()
    text = re.sub(r"(iterations_to_skip \.+) \[\]", r"\1 [7]", text)
    Path("whole").write_text(text)
    Path("a").write_text(re.sub(rf"(?m)^.* iteration +{skipped}/.*\n", "", text))
    assert {r["iteration"] for r in dump("a --range 6 9")} == {6, 7, 8, 9} - {skipped}
    assert cli("info a --json").json["warnings"] == []
    assert "as skipped" in cli("info whole --json").json["warnings"][0]


def test_weighted_groups_as_the_log_prints_them():
    printed = {"names": "['train']", "weights": "[['1', '3']]", "splits": "[['0:0.5', '0:1']]"}
    paths = "[['corpora/web', 'corpora/code']]"
    job_log("a", 1, 9, data_path=None, split=None, train_weighted_split_paths=paths)
    text = Path("a").read_text()
    rows = "".join(f"  {f'train_weighted_split_{k} ':.<49} {v}\n" for k, v in printed.items())
    Path("a").write_text(text.replace("  train_tokens", rows + "  train_tokens"))
    flags = (
        "--seed 42 --seq-length 32 --train-samples 1210 --train-weighted-split-paths 'train: 1 "
        "0:0.5 corpora/web, 3 0:1 corpora/code'"
    )
    assert windows("a --sample-id-range 0 50") == windows(flags, "--sample-id-range 0 50")


def test_a_lost_row_is_asked_for_and_not_defaulted():
    Path("a").write_text(re.sub(r"(?m)^  seed .*\n", "", BIGSCIENCE))
    assert "--seed" in refusal("dump a --iteration 1")
    assert windows("a --seed 42 --iteration 1") == windows(FLAGS, "--iteration 1")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("total number of samples: 689", "total number of samples: 690"),
        ("total number of epochs: 1", "total number of epochs: 3"),
        ("number of documents: 503", "number of documents: 504"),
        ("document indices in [0, 453)", "document indices in [0, 400)"),
        ("(34) is smaller than 95.0%", "(38) is larger than 80%"),
    ],
)
def test_figures_that_contradict_the_settings(old, new):
    Path("a").write_text(BIGSCIENCE.replace(old, new, 1))
    outcome = cli("info a --json")
    assert (outcome.json["provenance"], "WARNING" in outcome.err) == ("recomputed", True)


def test_data_that_has_moved(here, monkeypatch):
    job_log("a", 1, 9, data_path="['0.3', '/gone/web', '0.7', '/gone/code']")
    assert cli("info a --json").json["corpora"][0]["documents"] is None
    assert "--path-map" in refusal("dump a --iteration 1")
    expected = windows(FLAGS, "--iteration 1")
    assert windows("a --path-map /gone=corpora --iteration 1") == expected
    job_log("b", 1, 9)
    (here / "elsewhere/corpora/web").mkdir(parents=True)  # A folder is not the corpus.
    monkeypatch.chdir(here / "elsewhere")
    assert windows(here / "b", "--iteration 1") == expected


def test_curriculum_learning_shows_only_in_the_iteration_lines():
    Path("a").write_text(BIGSCIENCE.replace("| lm loss:", "| curriculum seqlen: 16 | lm loss:"))
    assert "curriculum" in refusal("dump a --iteration 1")


def test_damaged_logs_end_in_a_result_or_a_clear_error(here):
    shutil.copytree(DATA / "trainer-caches", here / "trainer-caches")
    chance = random.Random(0)
    for _ in range(120):
        lines = (DATA / f"logs/{chance.choice(LOGS)}.log").read_bytes().split(b"\n")
        telling = [
            n
            for n, line in enumerate(lines)
            if re.search(rb"iter|batch|data|seed|split|seq_|total", line)
        ]
        for n in chance.sample(telling, 12):
            cut = chance.randrange(len(lines[n]) + 1)
            lines[n] = lines[n][:cut] + chance.choice(
                [b"", b"0", b"9" * 12, b"-1", b"[", b"\xff", chance.choice(lines)]
            )
        Path("a").write_bytes(b"\n".join(lines))
        commands = ["info a", "dump a --iteration 2", "verify a", "convert a --sample 9"]
        assert cli(chance.choice(commands)).status in (0, 1, 2)


@pytest.mark.parametrize(
    ("old", "new", "flag"),
    [("90,5,5", "90,5,53: NCCL INFO", "--split"), ("  dataloader_type", "", "--dataloader-type")],
)
def test_a_row_that_another_rank_damaged_is_asked_for(old, new, flag):
    Path("a").write_text(BIGSCIENCE.replace(old, new))
    assert flag in refusal("dump a --iteration 1")


def test_what_a_job_prints_before_it_starts_is_not_taken_for_settings():
    Path("a").write_text(
        "#!/bin/bash\n'\npretrain_bert.py pretrain_gpt.py\n"
        + BIGSCIENCE.replace(" False\n", " FalseNCCL version\n")
    )
    assert windows("a --iteration 5") == windows(FLAGS, "--iteration 5")


def test_a_rollback_past_an_earlier_restart():
    job_log("a", 1, 30), job_log("b", 31, 40, resumed=30), job_log("c", 21, 40, resumed=20, seed=7)
    assert windows("a b c --iteration 35") == windows(FLAGS, "--seed 7 --iteration 35")


@pytest.mark.parametrize("logs", ["b", "a b"])
def test_after_a_job_with_no_log_the_consumed_samples_tell_the_place(logs):
    job_log("a", 1, 10)
    text = Path(job_log("b", 51, 60, resumed=50)).read_text()
    Path("b").write_text(
        re.sub(r"(consumed samples: +)(\d+)", lambda m: f"{m[1]}{int(m[2]) + 64}", text)
    )
    unshifted = dump(FLAGS, "--iteration 52")[0]["sample"]
    assert dump(logs, "--iteration 52")[0]["sample"] == unshifted + 64


def test_the_library_warns_of_contradictions_too(caplog):
    batchlens.open_run(DATA / "logs/bigscience-rampup.log", seed=7)
    assert "gives seed as 42" in caplog.text
