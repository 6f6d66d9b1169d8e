import errno
import hashlib
import importlib.util
import json
import os
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import pytest

from support import (
    CORPORA,
    DATA,
    PROGRAM,
    cli,
    random_documents,
    read_corpus,
    refusal,
    snapshot_of,
    words_of,
    write_corpus,
    write_index,
)

MERGES = json.loads((DATA / "merge.json").read_text())
MPIEXEC = Path(sys.executable).parent / "mpiexec"
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="torch is optional")
pytestmark = pytest.mark.usefixtures("here")


def launch(ranks, *parts, engine="mpi"):
    launcher = [MPIEXEC, "-n", str(ranks), *PROGRAM]
    if engine == "torch":
        launcher = words_of(
            [sys.executable],
            f"-m torch.distributed.run --nproc-per-node {ranks} --nnodes 1 --rdzv-backend c10d "
            "--rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 -m batchlens_tui",
        )
    return subprocess.run(
        [*launcher, *words_of(*parts)], capture_output=True, text=True, timeout=180
    )


def assert_merges(merge, ranks, engine="mpi"):
    done = launch(
        ranks,
        "merge --merge distributed --output-prefix all --datasets",
        merge["inputs"],
        engine=engine,
    )
    assert (done.returncode, done.stdout.count("Merged")) == (0, 1), done.stderr
    for kind in ("bin", "idx"):
        written = Path(f"all.{kind}").read_bytes()
        assert hashlib.sha256(written).hexdigest() == merge[f"{kind}_sha256"]


@pytest.mark.parametrize(("merge", "ranks"), list(zip(MERGES, cycle([5, 2, 1]))))
def test_under_mpiexec(merge, ranks):
    assert_merges(merge, ranks)


@needs_torch
def test_under_torchrun():
    assert_merges(MERGES[1], 2, "torch")


def test_one_ranks_failure_stops_all_and_leaves_nothing(here):
    write_corpus("bad", random_documents(0, 9), table=[0, 5, 3, 9])
    before = snapshot_of(here)
    done = launch(
        3, "merge --merge distributed --output-prefix all --datasets corpora/web bad corpora/code"
    )
    assert (done.returncode, done.stderr.count("batchlens repair bad")) == (2, 1)
    assert snapshot_of(here) == before


def test_ranks_give_one_combined_verdict_and_search():
    documents = random_documents(0, 60, longest=300_000)
    documents[3][-1] = documents[57][-1] = 5
    documents[1][5:8] = documents[58][5:8] = [2001, 2002, 2003]
    write_corpus("a", documents)
    verdict = launch(2, "verify a --full --eod-id 0 --json")
    assert verdict.returncode == 1
    (finding,) = json.loads(verdict.stdout)["findings"]
    assert (finding["code"], finding["documents"]) == ("missing-eod", [3, 57])
    hits = json.loads(launch(2, "find a --tokens 2001 2002 2003 --json").stdout)["hits"]
    assert [(hit["document"], hit["offset"]) for hit in hits] == [(1, 5), (58, 5)]


@pytest.mark.parametrize(
    "variables",
    [{"PMI_SIZE": "2"}, {"SLURM_STEP_NUM_TASKS": "2"}, {"RANK": "0", "WORLD_SIZE": "2"}],
)
@pytest.mark.parametrize("how", ["serial", "distributed"])
def test_ranks_never_believe_that_they_are_alone(variables, how, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for engine in ("mpi4py", "torch", "torch.distributed"):
        monkeypatch.setitem(sys.modules, engine, None)
    assert "one of 2 ranks" in refusal(
        "merge --datasets corpora/web --output-prefix all --merge", how
    )


def test_a_batch_script_may_merge_alone(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "8")
    monkeypatch.setenv("SLURM_PROCID", "0")
    assert cli("merge --datasets corpora/web --output-prefix all").status == 0


def test_a_folder_is_taken_in_string_order():
    for name, token in ("p2", 2), ("p10", 10):
        write_corpus(f"parts/{name}", [[token, 0]])
    cli("merge --input parts --output-prefix all")
    assert read_corpus("all") == [[10, 0], [2, 0]]
    os.remove("parts/p2.idx")
    assert "p2.idx" in refusal("merge --input parts --output-prefix again")


def test_shards_are_joined():
    cli("merge --datasets corpora/sharded/document --output-prefix all")
    assert Path("all.bin").read_bytes() == (CORPORA / "windows.bin").read_bytes()
    assert Path("all.idx").read_bytes() == (CORPORA / "sharded/document.idx").read_bytes()


def test_modes_are_kept_on_request():
    for name, mode in ("a", b"\1"), ("b", b"\2"):
        with open(f"{write_corpus(name, [[5, 0]])}.idx", "ab") as file:
            file.write(mode)
    cli("merge --datasets a b --output-prefix all --multimodal")
    assert Path("all.idx").read_bytes()[34 + 24 + 24 :] == b"\1\2"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--datasets a corpora/wide --output-prefix new", "dtype"),
        ("--datasets a gone --output-prefix new", "gone.idx"),
        ("--datasets a long --output-prefix new", "longer than its index"),
        ("--datasets a untabled --output-prefix new", "--one-document-per-sequence"),
        ("--datasets a corpora/windows --output-prefix new", "just a zero"),
        ("--datasets a --output-prefix long", "--force"),
        ("--datasets a long --output-prefix ./a --force", "one of the inputs"),
        ("--datasets a --output-prefix nowhere/new", "does not exist"),
    ],
)
def test_refusals_write_nothing(flags, cause, here):
    for name in ("a", "long"):
        write_corpus(name, random_documents(0, 9))
    write_corpus("untabled", random_documents(0, 9), table=[0])
    with open("long.bin", "ab") as file:
        file.write(b"\0\0")
    before = snapshot_of(here)
    assert cause in refusal("merge", flags)
    assert snapshot_of(here) == before


def test_wrong_offsets_are_recomputed_and_wrong_lengths_refused():
    documents = [[5, 6, 7, 0], [8, 0], [9, 9, 0]]
    write_corpus("sound", documents)
    write_corpus("offsets", documents, pointers=[0, 2, 12])
    assert cli("merge --datasets offsets --output-prefix mended").status == 0
    assert Path("mended.idx").read_bytes() == Path("sound.idx").read_bytes()
    write_index(write_corpus("lengths", documents), [2, 4, 3], pointers=[0, 8, 12])
    assert "lengths in lengths look wrong" in refusal(
        "merge --datasets lengths --output-prefix never"
    )


@pytest.mark.parametrize("command", ["merge --datasets", "repair"])
def test_a_folder_is_no_name_for_the_output(command):
    assert "out/all" in refusal(command, "corpora/web --output-prefix out/")


def test_a_full_disk_keeps_the_old_output(here, monkeypatch):
    write_corpus("all", [[1, 0]])
    before = snapshot_of(here)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "pwrite", full)
    assert "No space left" in refusal("merge --datasets corpora/web --output-prefix all --force")
    assert snapshot_of(here) == before


def test_a_kill_leaves_nothing_that_looks_complete(here):
    dies = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9); import batchlens_tui.__main__"
    done = subprocess.run(
        [sys.executable, "-c", dies, *words_of("merge --datasets corpora/web --output-prefix all")]
    )
    assert done.returncode == -9
    assert {path.suffix for path in here.glob("all*")} == {".tmp"}
