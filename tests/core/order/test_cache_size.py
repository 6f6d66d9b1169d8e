"""The cache says what a run needs, and `cache build` leaves all of it there or fails."""

import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from batchlens.cache import checked_column
from batchlens.cache.entry import Cached
from batchlens.order import builder
from batchlens.storage import cache_folder
from support import PROGRAM, cli, dump, refusal, words_of, write_sparse_corpus

RUN = (
    "--trainer megatron --data-path 1 a 1 b 1 c --split 1 --seq-length 4 --global-batch-size 2 "
    "--train-iters 100"
)


@pytest.fixture(autouse=True)
def corpora(here):
    for name in "abc":
        write_sparse_corpus(name, [4] * 30_000)


def kept():
    labels = [entry["label"] for entry in cli("cache --json").json["entries"]]
    return sorted(re.findall(r"order of (\w+),", "\n".join(labels)))


def test_a_run_that_outgrows_the_cache_says_so_once_and_its_advice_is_enough():
    cli("cache --max-size 400K")
    (advice,) = re.findall(r"outgrows.*`batchlens (.*)`", cli("dump --range 1 9", RUN).err)
    cli(advice)
    assert "outgrows" not in cli("dump --range 1 9", RUN).err
    assert kept() == ["a", "b", "c"]


def test_a_cache_that_other_runs_filled_is_no_cause_for_a_word():
    cli("cache build --max-size 1M --seed 1", RUN)
    assert "outgrows" not in cli("dump --range 1 9", RUN).err


def test_a_build_that_cannot_be_kept_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setenv("BATCHLENS_CACHE_SIZE", "400K")
    monkeypatch.delattr(builder.Build, "run")
    assert "set BATCHLENS_CACHE_SIZE=1M" in refusal("cache build", RUN)


def test_the_size_named_is_the_size_taken():
    named = re.search(r"need (\d+) kB", refusal("cache build --max-size 1K", RUN))
    taken = cli("cache build --max-size 1G --json", RUN).json["size"]
    assert int(named[1]) * 1000 == pytest.approx(taken, rel=0.01)


def test_a_full_quota_fails_the_build(monkeypatch):
    def full(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(checked_column.CheckedWriter, "append", full)
    assert "quota exceeded" in refusal("cache build", RUN)


def test_an_iteration_builds_only_the_corpora_that_it_reads():
    cli("cache build --iteration 2", RUN)
    built = kept()
    read = {span["corpus"] for row in dump(RUN, "--iteration 2") for span in row["documents"]}
    assert len(built) == 2
    assert built == sorted(read)


def test_an_interrupted_build_keeps_what_it_finished(monkeypatch):
    started, build = [], builder.Build.run

    def interrupted_once(self, *arguments):
        started.append(self.corpus.name)
        if len(started) == 3:
            raise KeyboardInterrupt
        build(self, *arguments)

    monkeypatch.setattr(builder.Build, "run", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        cli("cache build", RUN)
    assert kept() == ["a", "b"]
    cli("cache build", RUN)
    assert started == ["a", "b", "c", "c"]


def test_ranks_share_the_build():
    launcher = [Path(sys.executable).parent / "mpiexec", "-n", 2]
    command = words_of(launcher, PROGRAM, "cache build", RUN)
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert (done.returncode, done.stderr.count("Ready")) == (0, 1), done.stderr
    assert kept() == ["a", "b", "c"]


def store(number):
    entry = Cached((number,), str(number), {"tokens": np.dtype("<i8")})
    entry.store(lambda sinks, _: sinks["tokens"].append(np.array([number])), 1000)
    return entry


def test_making_room_does_not_measure_every_entry_again(monkeypatch):
    measured, measure = [], cache_folder._measure
    monkeypatch.setattr(
        cache_folder, "_measure", lambda path: measured.append(path) or measure(path)
    )
    cache_folder.set_size_limit(30_000)
    for number in range(100):
        store(number)
    assert len(measured) <= 2 * 100
    assert 25_000 < sum(entry.size for entry in cache_folder.entries()) <= 30_000


def test_an_entry_read_since_it_was_measured_is_spared():
    first, second, third = map(store, range(3))
    for age, entry in enumerate((first, second, third)):
        os.utime(entry.path, (age, age))
    size = sum(entry.size for entry in cache_folder.entries())
    first.load()
    cache_folder.set_size_limit(size - 1)
    assert [entry.path.exists() for entry in (first, second, third)] == [True, False, True]
