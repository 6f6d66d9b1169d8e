import os
import re
import shutil
from pathlib import Path

import pytest

from support import DATA, case, cli, digest, refusal, windows
from written_logs import job, lines

pytestmark = pytest.mark.usefixtures("here")
RUNS = DATA / "runs"


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def log(first, last, **arguments):
    return job(first - 1, **arguments) + lines(first, last)


def found(folder):
    runs = cli("info --json", folder).json["found_runs"]
    return {run["name"]: sorted(run["sources"]) for run in runs}


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("bridge-0.2-cyclic", "bridge-0.2-run-config-cyclic"),
        ("bridge-0.3-rampup", "bridge-0.3-log-rampup"),
        ("bridge-0.6-blend", "bridge-0.6-checkpoint-blend"),
        ("nemo-2.1-blend", "nemo-2.1-log-blend"),
        ("nemo-2.4-defaults", "nemo-2.4-checkpoint-defaults"),
    ],
)
def test_a_runs_folder_gives_its_case(folder, name):
    source = [RUNS / folder, *case(name)["args"][1:]]
    assert cli("info --json", source).json["provenance"] == "matches-log"
    assert case(name)["checks"]
    for check in case(name)["checks"]:
        assert digest(windows(source, check["args"])) == check["sha256"]


def test_each_real_run_is_offered_once():
    runs = [run for run in RUNS.iterdir() if run.is_dir() and not (run / "recipe.yaml").exists()]
    assert found(RUNS) == {run.name: [str(run)] for run in runs}
    assert "14 runs. Name one" in refusal("dump", RUNS, "--iteration 1")


def test_restarts_are_one_run_and_experiments_are_several():
    write("x/logs/a-1.out", log(1, 20, save="/s/a"))
    write("x/logs/a-2.out", log(11, 30, save="/s/a"))
    write("x/logs/b-1.out", log(1, 20, save="/s/b", seed=7))
    write("x/logs/slurm-1.err", "nothing of a trainer's\n")
    for name in "cd":
        write(f"x/{name}/train.log", log(1, 20, save="checkpoints"))
    assert found("x") == {
        "c/train.log": ["x/c/train.log"],
        "d/train.log": ["x/d/train.log"],
        "logs/a-2.out": ["x/logs/a-1.out", "x/logs/a-2.out"],
        "logs/b-1.out": ["x/logs/b-1.out"],
    }


def test_a_checkpoint_goes_to_the_log_that_names_its_folder():
    shutil.copytree(RUNS / "checkpoint-0.16-torch", "x/saved/b")
    text = (DATA / "logs/megatron-core-blend-three.log").read_text()
    for name in "ab":
        write(f"x/logs/{name}.log", re.sub(r"( save \.+) .*", rf"\1 /elsewhere/{name}", text))
    assert found("x") == {
        "logs/a.log": ["x/logs/a.log"],
        "logs/b.log": ["x/logs/b.log", "x/saved/b"],
    }


def test_sources_that_disagree_are_a_contradiction():
    shutil.copytree(RUNS / "bridge-0.2-cyclic", "x")
    config = Path("x/run_config.yaml")
    write(config, config.read_text().replace("random_seed: 31", "random_seed: 32"))
    assert any("seed as 32" in warning for warning in cli("info --json x").json["warnings"])


def test_of_nemos_checkpoints_the_latest_counts():
    shutil.copytree(RUNS / "nemo-2.4-defaults", "x")
    (last,) = Path("x/checkpoints").iterdir()
    shutil.copytree(last, "x/checkpoints/z-step=3")
    os.remove("x/checkpoints/z-step=3/weights/common.pt")
    for folder in ("x", "x/checkpoints"):
        assert cli("info --json", folder).json["checkpoint"]["iteration"] == 23


def test_the_logs_that_nemo_keeps_for_its_ranks_are_of_the_same_run():
    shutil.copytree(RUNS / "nemo-2.4-defaults", "x")
    own = re.sub(r"Training epoch.*\n", "", Path("x/train.log").read_text())
    for rank in range(2):
        write(f"x/nemo_log_globalrank-{rank}_localrank-{rank}.txt", own)
    answer = cli("info --json x").json
    assert (answer["provenance"], answer["logged_until"]) == ("matches-log", 23)


def test_a_damaged_checkpoint_does_not_hide_the_log():
    write("x/train.log", log(1, 20))
    write("x/saved/iter_0000010/common.pt", "PK\x03\x04 damaged")
    write("x/saved/latest_checkpointed_iteration.txt", "10")
    outcome = cli("info --json x")
    assert (outcome.json["logged_until"], "x/saved is left out" in outcome.err) == (20, True)
    assert "common.pt" in refusal("info x/saved")


@pytest.mark.parametrize("record", ["bridge-0.2-cyclic", "checkpoint-0.16-torch"])
def test_a_folder_with_corpora_opens_as_its_run(record):
    shutil.copytree(RUNS / record, "x")
    for ending in ("idx", "bin"):
        shutil.copy(f"corpora/gaps.{ending}", "x")
    assert "x/gaps" in [corpus["path"] for corpus in cli("verify --json x").json["corpora"]]
    assert windows("x --sample 1") == windows(RUNS / record, "--sample 1")
    asked = "--iteration 3 --data-parallel-size 2"
    assert windows("x", asked) == windows(RUNS / record, asked)
