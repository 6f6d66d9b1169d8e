"""Login nodes and cluster jobs: their limits, their launchers and their file systems."""

import os
import random
import sys
import threading
from pathlib import Path

import pytest

from batchlens.common import memory, ranks
from batchlens.corpus import merge, writer
from batchlens.corpus.reader import open_corpus
from support import cli, random_documents, refusal, write_corpus

pytestmark = pytest.mark.usefixtures("here")
RUN = "--trainer megatron --split 8,1,1 --seq-length 8 --global-batch-size 2 --train-iters 9"
SHELL = "SLURM_PTY_PORT=1 SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_NTASKS=4"
TORCHRUN = "RANK=1 LOCAL_RANK=1 WORLD_SIZE=4 TORCHELASTIC_RUN_ID=none"


def set_variables(words, monkeypatch):
    for word in words.split():
        monkeypatch.setenv(*word.split("="))


@pytest.mark.parametrize(
    "variables",
    [
        "PMIX_RANK=0 SLURM_STEP_NUM_TASKS=1",
        "PMIX_RANK=0",
        SHELL,
        f"{SHELL} PMI_SIZE=4 PMI_RANK=0",
        f"{SHELL} PMIX_RANK=0",
    ],
)
def test_one_process_needs_no_mpi(variables, monkeypatch):
    set_variables(variables, monkeypatch)
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert cli("cache build corpora/web", RUN).status == 0


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (f"{TORCHRUN} PMI_SIZE=1 SLURM_STEP_NUM_TASKS=1", ("torch", 4)),
        (f"{TORCHRUN} PMI_SIZE=2 PMIX_RANK=1", ("torch", 4)),
        (f"{SHELL} {TORCHRUN} PMI_SIZE=4", ("torch", 4)),
        (f"{SHELL} PMI_SIZE=2 MPI_LOCALNRANKS=2", ("mpi", 2)),
        (f"{SHELL} SLURM_PROCID=3", ("mpi", 4)),
        ("RANK=1 WORLD_SIZE=2 OMPI_COMM_WORLD_SIZE=2", ("mpi", 2)),
    ],
)
def test_the_innermost_launcher_counts(variables, expected, monkeypatch):
    set_variables(variables, monkeypatch)
    assert ranks.launched() == expected


@pytest.mark.parametrize("seed", range(12))
def test_every_page_of_a_merge_has_one_writer(seed, monkeypatch):
    chance = random.Random(seed)
    page, count = chance.choice([16, 64, 256]), chance.randint(2, 9)
    parts = [random_documents(seed + n, chance.randint(1, 40)) for n in range(3)]
    corpora = [open_corpus(write_corpus(f"p{n}", part)) for n, part in enumerate(parts)]
    write_corpus("expected", [document for part in parts for document in part])
    rank, writers = ranks.Ranks(), {}
    pwrite = os.pwrite

    def recorded(descriptor, content, offset):
        for number in range(offset // page, (offset + len(content) - 1) // page + 1):
            writers.setdefault((os.fstat(descriptor).st_ino, number), set()).add(rank.rank)
        return pwrite(descriptor, content, offset)

    monkeypatch.setattr(merge, "PAGE_BYTES", page)
    monkeypatch.setattr(writer.os, "pwrite", recorded)
    monkeypatch.delattr(os, "copy_file_range", raising=False)
    plan = merge._Plan(corpora, multimodal=False)
    files = plan.begin([Path("all.bin"), Path("all.idx")], {None})
    rank.size = count
    for rank.rank in range(count):
        plan.write_share(files, rank)
    assert {len(found) for found in writers.values()} == {1}
    assert len(set().union(*writers.values())) > 1
    assert files[0].read_bytes() == Path("expected.bin").read_bytes()
    assert files[1].read_bytes() == Path("expected.idx").read_bytes()


@pytest.mark.parametrize("spare", [0, 1])
@pytest.mark.parametrize(
    "command",
    [
        "find corpora/web --tokens 5 --workers 4",
        "verify corpora/web --full",
        f"triage corpora/web {RUN} --iteration 3",
        "merge corpora/web corpora/code --force --output-prefix all",
    ],
)
def test_a_command_goes_on_with_the_threads_that_it_gets(command, spare, monkeypatch):
    expected = cli(command)
    start, most = threading.Thread.start, threading.active_count() + spare

    def limited(thread):
        if threading.active_count() >= most:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", limited)
    assert cli(command)[:2] == expected[:2]


def test_memory_high_is_a_limit(monkeypatch):
    Path("self").mkdir()
    Path("self/cgroup").write_text("0::/user/session\n")
    Path("user").mkdir()
    for name, content in {"max": "max", "high": "5000", "stat": "anon 1000"}.items():
        Path(f"user/memory.{name}").write_text(content)
    monkeypatch.setattr(memory, "PROC", Path())
    monkeypatch.setattr(memory, "CGROUPS", Path())
    assert memory.allowance() == (4000, "the cgroup")


def test_clearing_the_cache_tells_what_is_left(cache):
    (cache / "orders" / ("a" * 32) / "about.json").mkdir(parents=True)
    (cache / "orders" / ("b" * 32)).mkdir()
    assert "Could not delete 1 entry" in refusal("cache clear")
    assert os.listdir(cache / "orders") == ["a" * 32]
