"""Which words are sources, and a --path-map that matches nothing."""

from pathlib import Path

import pytest

from batchlens.config.kinds import SWITCH
from batchlens.sources.arguments import parse_arguments
from batchlens.trainers.registry import BY_NAME
from batchlens_tui import commands
from driving import User, make_app
from support import DATA, cli, refusal, windows
from written_checkpoints import write
from written_logs import append, job, lines

pytestmark = pytest.mark.usefixtures("here")
UNMATCHED = "matches nothing"
RUN = "--trainer megatron --split 1 --seq-length 8 --train-samples 9"


@pytest.fixture(autouse=True)
def sources(here):
    append(job(), lines(1, 5))
    write(here, {"1/train.log": job(), "run/train.log": job(), "notes.txt": "Dear diary"})


@pytest.mark.parametrize("source", ["train.log", "run", "corpora/web"])
@pytest.mark.parametrize(
    "before",
    ["--fp16", "--no-mmap-bin-files", "--use-mup", "--of-a-fork", "-v", "--lr 1e-4", "--save run"],
)
def test_a_flag_that_we_ignore_leaves_the_source(before, source):
    assert parse_arguments([*before.split(), source]).sources == (source,)


def test_every_switch_of_a_trainer_leaves_the_source():
    switches = [setting for setting in BY_NAME.values() if setting.kind is SWITCH]
    assert switches
    for setting in switches:
        assert parse_arguments([setting.flag, "train.log"]).sources == ("train.log",)


@pytest.mark.parametrize("source", ["train.log", "1"])
def test_every_switch_of_every_command_leaves_the_source(source):
    tried = set()
    for options in (commands.load(name).options for name in {*commands.NAMES, "browse"}):
        for switch in (option for option in options if option.kind is SWITCH):
            assert parse_arguments([switch.flag, source], options).sources == (source,)
            tried.add(switch.flag)
    assert {"--json", "--force", "--ascii"} <= tried


@pytest.mark.parametrize(
    "words",
    [
        "--load run",
        "--tensorboard-dir run",
        "--wandb-exp-name run",
        "--of-a-fork=run",
        "--of-a-fork notes.txt",
        "--num-layers 1",
        "--fork-paths run run",
        "srun --error train.log pretrain_gpt.py",
    ],
)
def test_a_value_is_not_taken_for_a_source(words):
    assert not {*parse_arguments(words.split()).sources} - {"srun", "pretrain_gpt.py"}


def test_a_word_that_could_be_either_is_told():
    assert windows("--fp16 train.log --iteration 2") == windows("train.log --iteration 2")
    assert "write --of-a-fork=train.log" in cli("info --of-a-fork train.log").err


def test_a_file_of_no_kind_gets_the_list_of_kinds():
    assert "run_config.yaml, NeMo's io.json" in refusal("info notes.txt")


@pytest.mark.parametrize("command", ["info", "verify", "dump --iteration 1"])
def test_a_path_map_that_matches_nothing_says_so_once(command):
    said = " ".join(cli(command, "train.log --path-map /old=new corpora=corpora").err.split())
    assert said.count(UNMATCHED) == 1
    assert "/old=new matches nothing" in said
    assert "corpora/web" in said


@pytest.mark.parametrize(
    "words",
    [
        f"{RUN} --data-args-path list",
        f"{RUN} --data-path corpora/web --tokenizer /old/tokenizer.json",
        "job.sh",
        "restarted.log",
        str(DATA / "runs/bridge-0.2-cyclic/train.log") + " --path-map corpora=corpora",
    ],
)
def test_a_path_map_that_matches_any_path_says_nothing(words):
    files = {
        "list": "/old/web",
        "job.sh": f"#!/bin/bash\n. /old/env.sh\npython t.py --data-path corpora/web {RUN}",
        "restarted.log": job() + lines(1, 5) + job(5, data_path=["/old/web"]) + lines(6, 9),
    }
    write(Path(), files)
    assert (
        UNMATCHED
        not in cli("info", words, "" if "-map" in words else "--path-map /old=corpora").err
    )


async def test_the_app_keeps_the_source_and_tells_of_the_path_map():
    app = make_app("--fp16 train.log --path-map /old=new")
    async with app.run_test(size=(140, 40)) as pilot:
        await User(pilot).wait_for("/old=new matches nothing")
