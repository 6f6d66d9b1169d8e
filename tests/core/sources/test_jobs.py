"""A run as a tree of jobs, whatever files they left."""

import random
import shlex
import shutil
from functools import cache
from pathlib import Path

import pytest

import batchlens
import simulated_jobs
import written_logs
from batchlens.common.progress import Observer, observed_by
from support import CORPORA, cli, dump, refusal, windows
from written_logs import append, job, lines

pytestmark = pytest.mark.usefixtures("here")
FIELD = Path(__file__).parents[2] / "field/data/jobs"


@cache
def plain_run(seed, data_path, batch_size):
    data = [str(CORPORA.parent / word) if "/" in word else word for word in data_path]
    return batchlens.open_run(
        trainer="bigscience",
        seed=seed,
        data_path=data,
        split="8,1,1",
        seq_length=32,
        global_batch_size=batch_size,
        train_iters=simulated_jobs.PLANNED,
    )


def batch_read(line, iteration):
    """From the flags of the job that ran it, with no log."""
    ran, first = line.reads[iteration]
    settings = written_logs.SETTINGS | ran.settings
    size = settings["global_batch_size"]
    run = plain_run(settings["seed"], tuple(settings["data_path"]), size)
    return [run.window(sample).tolist() for sample in range(first, first + size)]


@pytest.mark.parametrize("seed", range(24))
def test_a_random_tree_of_jobs_reads_what_the_trainer_read(seed):
    chance = random.Random(seed)
    jobs = simulated_jobs.train(chance, chance.randrange(2, 8))
    files = simulated_jobs.write_files(chance, jobs, Path("run"))
    sources = files if seed % 2 else ["run"]
    last, info = jobs[-1], cli("info --json", sources).json
    parents = [each.reads[each.after][0].number if each.after else None for each in jobs]
    assert [each["parent"] for each in info["job_tree"]] == parents
    assert info["provenance"] == "matches-log"
    assert info["checkpoints"] == list(range(10, last.last + 1, 10))
    failures = [(each.number, each.last + 1) for each in jobs if each.fails]
    assert [(each["job"], each["iteration"]) for each in info["failures"]] == failures

    run = batchlens.open_run(sources)
    for iteration in range(1, last.last + 1, 3):
        assert run.batch(iteration).tolist() == batch_read(last, iteration)
    for each in jobs:
        run = batchlens.open_run(sources, job=each.number)
        for iteration in (each.after + 1, each.last):
            assert run.batch(iteration).tolist() == batch_read(each, iteration)

    asked = chance.choice(jobs)
    printed = cli("convert", sources, f"--job {asked.number} --iteration {asked.last}").out
    pasted = windows(sources, f"--job {asked.number}", printed.partition(":")[2])
    assert pasted == batch_read(asked, asked.last)


@pytest.fixture
def in_field(here, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIELD, here / "field"))
    Path("corpora").symlink_to(CORPORA)


def test_a_rolled_back_spike_names_its_job(in_field):
    (spike,) = cli("info --json spiked.log reseeded.log").json["spikes"]
    assert (spike["job"], spike["rolled_back"]) == (1, True)
    assert "job 1, rolled back" in cli("info spiked.log reseeded.log").out


def test_the_command_that_triage_prints_examines_the_same_windows(in_field):
    found = batchlens.triage(batchlens.open_run("spiked.log", "reseeded.log"))
    assert found["rolled_back"]
    assert found["checkpoint"] == 60
    again = cli(found["command"][1:], "--json").json
    assert again["standing_out"] == found["standing_out"] == [71, 72]


def test_convert_crosses_a_change_of_order(in_field):
    printed = cli("convert plain --range 39 82").out.splitlines()
    pasted = [row for line in printed for row in windows("plain", line.partition(":")[2])]
    assert pasted == windows("plain --range 39 82")


def test_the_order_in_force_is_kept_by_its_own_seed(in_field):
    assert cli("compare plain --to --seed 44").status == 0


def test_two_runs_are_refused_with_the_way_to_compare_them(in_field):
    command = refusal("info baseline.log ablation.log").partition("To compare them: ")[2]
    assert cli(shlex.split(command)[1:]).status == 1


def test_iterations_between_two_logs_are_an_assumption(in_field):
    (assumed,) = cli("info --json plain/1.out plain/3.out").json["assumptions"]
    assert "iterations 41 to 80" in assumed["why"]


def test_a_second_corpus_at_a_relative_path_is_an_assumption(in_field):
    (assumed,) = cli("info --json other/train.log").json["assumptions"]
    stated = "other/train.log", [assumed["flag"], assumed["value"]]
    assert windows(*stated, "--iteration 5") == windows("other/train.log --iteration 5")
    assert cli("info --json", *stated).json["assumptions"] == []


def test_cache_build_builds_the_order_of_every_job(in_field, monkeypatch):
    built = []
    monkeypatch.setattr("batchlens_tui.commands.cache.prebuild", lambda p, _: built.extend(p))
    assert cli("cache build plain").status == 0
    assert {part.recipe["seed"] for part in built} == {42, 43, 44}


def test_stats_past_the_end_of_the_log_say_so():
    log = append(job(), lines(1, 20))
    assert "The log ends at iteration 20" in cli("stats --no-windows", log).out
    assert "The log ends" not in cli("stats --no-windows --range 1 20", log).out


class Notes(Observer):
    def __init__(self):
        self.texts = []

    def note(self, text):
        self.texts.append(text)


def test_following_a_folder_finds_the_next_jobs_file_and_misses_a_deleted_one():
    Path("run").mkdir()
    Path("run/1.out").write_text(job() + lines(1, 20))
    follower = batchlens.open_run("run").log.follower
    Path("run/2.out").touch()
    assert follower.poll() is None
    Path("run/2.out").write_text(job(20) + lines(21, 30))
    Path("run/1.out").unlink()
    with observed_by(notes := Notes()):
        grown = follower.poll()
        follower.poll()
    assert grown.curve.iteration.tolist() == list(range(1, 31))
    assert notes.texts == ["run/1.out is gone. What was read of it stays in view"]


def test_a_job_without_a_header_is_told_by_its_iterations():
    log = append(job(), lines(1, 30, {25: 9}), lines(21, 40))
    (spike,) = cli("info --json", log).json["spikes"]
    assert (spike["job"], spike["rolled_back"]) == (1, True)
    assert len(dump(log, "--iteration 25")) == 8
