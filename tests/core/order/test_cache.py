import errno
import os
import subprocess
import sys

import pytest

import reference
from batchlens.cache import checked_column
from batchlens.common import memory
from batchlens.order import builder
from support import (
    PROGRAM,
    cli,
    random_documents,
    refusal,
    snapshot_of,
    windows,
    words_of,
    write_corpus,
    write_sparse_corpus,
)

DOCUMENTS = random_documents(0, 20_000, longest=12)
RUN = "data/a --trainer megatron --split 1 --seq-length 4 --train-samples 50000"
ASKED = "--sample-id-range 49900 50000"
EXPECTED = reference.packed_windows(DOCUMENTS, 50_000, 4, 1234, 0.8)[0][49_900:50_000]


@pytest.fixture(autouse=True)
def corpus(here):
    write_corpus("data/a", DOCUMENTS)


def test_a_second_look_builds_nothing_and_the_data_is_untouched(monkeypatch):
    before = snapshot_of("data")
    assert windows(RUN, ASKED) == EXPECTED
    monkeypatch.delattr(builder.Build, "run")
    assert windows(RUN, ASKED) == EXPECTED
    assert snapshot_of("data") == before


def test_both_shuffles_side_by_side(monkeypatch):
    monkeypatch.setenv("BATCHLENS_KERNELS", "always")
    monkeypatch.setattr(builder, "_WORTH_ESTIMATING", 0)
    monkeypatch.setattr(builder, "polite_workers", lambda: 2)
    assert windows(RUN, ASKED) == EXPECTED


@pytest.mark.parametrize("name", ["about.json", "document_index", "sample_index", "shuffle_index"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: bytes(len(b)), lambda b: b[512:] + b[:512]]
)
def test_damage_is_rebuilt(name, damage, cache):
    windows(RUN, ASKED)
    (file,) = cache.glob(f"orders/*/{name}")
    file.write_bytes(damage(file.read_bytes()))
    assert windows(RUN, ASKED) == EXPECTED


def test_a_corpus_rewritten_under_the_same_name_and_time():
    windows(RUN, ASKED)
    status = os.stat("data/a.idx")
    write_corpus("data/a", DOCUMENTS[::-1])
    os.utime("data/a.idx", ns=(status.st_atime_ns, status.st_mtime_ns))
    expected, _ = reference.packed_windows(DOCUMENTS[::-1], 50_000, 4, 1234, 0.8)
    assert windows(RUN, ASKED) == expected[49_900:50_000]


def test_a_kill_in_mid_write_is_cleaned_up(cache):
    dies = (
        "import os, pathlib; pathlib.Path.rename = lambda *_: os.kill(os.getpid(), 9); import "
        "batchlens_tui.__main__"
    )
    killed = subprocess.run([sys.executable, "-c", dies, *words_of("dump", RUN, ASKED)])
    assert killed.returncode == -9
    assert list(cache.glob("orders/*.tmp"))
    assert windows(RUN, ASKED) == EXPECTED
    assert [path.suffix for path in cache.glob("orders/*")] == [""]


def test_processes_building_at_once(cache):
    command = [*PROGRAM, *words_of("dump", RUN, ASKED)]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [process.communicate()[0] for process in processes] == [cli("dump", RUN, ASKED).out] * 3
    assert len(list(cache.glob("orders/*"))) == 1


def test_a_full_quota_goes_on_in_memory_and_says_so_once(monkeypatch, cache):
    def full(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(checked_column.CheckedWriter, "append", full)
    outcome = cli("dump --format jsonl", RUN, ASKED)
    assert [record["tokens"] for record in outcome.records] == EXPECTED
    assert outcome.err.count("going on in memory") == 1
    assert not list(cache.glob("orders/*"))


def test_listing_bounding_and_clearing(cache):
    (cache / "orders" / "precious").mkdir(parents=True)
    assert cli("cache build", RUN).status == 0
    size = cli("cache --json").json["size"]
    cli("cache --max-size", 3 * size)
    for seed in range(5):
        windows(RUN, ASKED, "--seed", seed)
    listing = cli("cache list --json").json
    assert 0 < listing["size"] <= 3 * size
    assert listing["entries"][-1]["label"].endswith("seed 4")
    assert cli("cache clear --json").json["entries"] == []
    assert (cache / "orders" / "precious").is_dir()


def test_a_build_that_does_not_fit_the_cgroup_is_refused(here, monkeypatch):
    (here / "proc/self").mkdir(parents=True)
    (here / "proc/self/cgroup").write_text("0::/user/session\n")
    (here / "groups/user/session").mkdir(parents=True)
    (here / "groups/user/memory.max").write_text("500000000\n")
    (here / "groups/user/session/memory.max").write_text("max\n")
    monkeypatch.setattr(memory, "PROC", here / "proc")
    monkeypatch.setattr(memory, "CGROUPS", here / "groups")
    message = refusal(
        "dump --trainer neox --split 1 --seq-length 1 --train-iters 1 --global-batch-size 1 "
        "--sample 0",
        write_sparse_corpus("big", [2**30]),
    )
    assert "4.4 GB of memory, and the cgroup leaves 500 MB" in message
    assert "batchlens cache build" in message


def test_a_build_that_does_not_fit_the_ulimit_is_refused():
    flags = words_of(
        "dump --trainer neox --split 1 --seq-length 1 --train-iters 1 --global-batch-size 1 "
        "--sample 0",
        write_sparse_corpus("big", [2**30]),
    )
    done = subprocess.run(
        ["bash", "-c", 'ulimit -v 2000000; exec "$@"', "-", *PROGRAM, *flags],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "ulimit -v" in done.stderr) == (2, True), done.stderr
