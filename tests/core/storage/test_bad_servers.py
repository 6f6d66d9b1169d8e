"""A server that misbehaves gives the right bytes, or one message that names the cause."""

import subprocess
import sys
from itertools import chain, repeat
from threading import Event

import numpy as np
import pytest

from batchlens.common.progress import Observer, observed_by
from batchlens.errors import Cancelled, DataError
from batchlens.storage import failures, transfer
from batchlens.storage.dispatch import open_location
from batchlens.storage.urls import as_path
from support import cli, random_documents, refusal, write_corpus

CONTENT = np.random.default_rng(0).bytes(600_000)


@pytest.fixture(params=["http", "s3"])
def file(request, server, served):
    (served / "bucket").mkdir()
    (served / "bucket/file").write_bytes(CONTENT)
    root = f"{server.url}/" if request.param == "http" else "s3://"
    return open_location(as_path(f"{root}bucket/file"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("ignore-range", "ignores ranges"),
        ("shift-range", "other bytes than the range"),
        ("cut-body", "cut short"),
        ("hang-up", "connection failed"),
        (401, r"refused access \(401\)"),
        (403, r"refused access \(403\)"),
        (404, r"no such file \(404\)"),
        (429, r"too many requests \(429\)"),
        (503, r"failing \(503\)"),
    ],
)
def test_a_lasting_fault_is_named_and_leaves_nothing_in_the_cache(file, server, fault, cause):
    server.fault = lambda _: fault
    with pytest.raises(DataError, match=f"^Cannot read {file.path}: .*{cause}"):
        file.read_bytes(1000, 100_000)
    server.fault = lambda _: None
    assert file.read_bytes(1000, 100_000) == CONTENT[1000:101_000]


@pytest.mark.parametrize("fault", ["cut-body", "hang-up", 429, 500, 503])
def test_a_passing_fault_is_retried(file, server, fault):
    faults = chain([fault, fault], repeat(None))
    server.fault = lambda _: next(faults)
    assert file.read_bytes(1000, 100_000) == CONTENT[1000:101_000]


@pytest.mark.parametrize("fault", ["no-answer", "stall-body"])
def test_silence_ends_in_a_message(file, server, fault, monkeypatch):
    monkeypatch.setattr(failures, "ANSWER_SECONDS", 0.03)
    server.fault = lambda _: fault
    with pytest.raises(DataError, match="no answer"):
        file.read_bytes(1000, 100_000)


def test_a_closed_port_is_not_retried_for_long(file, server):
    server.stop()
    with pytest.raises(DataError, match="cannot connect"):
        file.read_bytes(0, 10)


def test_a_file_that_changes_but_keeps_its_size(file, served):
    file.read_bytes(0, 10)
    (served / "bucket/file").write_bytes(CONTENT[::-1])
    with pytest.raises(DataError, match="changed on the server"):
        file.read_bytes(0, 20)
    assert open_location(file.path).read_bytes(0, 20) == CONTENT[::-1][:20]


def test_an_observer_cancels_a_request_that_hangs(file, server):
    asked = Event()

    class Impatient(Observer):
        def progress(self, task, done, total):
            if asked.is_set():
                raise Cancelled

    server.fault = lambda _: asked.set() or "no-answer"
    with observed_by(Impatient()), pytest.raises(Cancelled):
        file.read_bytes(0, 10)


_SLOW_DELIVERY = """
import asyncio, atexit, sys, time
inside = []
atexit.register(lambda: print(len(inside)))  # It runs after the hooks that are added later.
deliver = asyncio.BaseEventLoop.call_soon_threadsafe

def deliver_and_linger(*arguments, **named):
    inside.append(1)
    handle = deliver(*arguments, **named)
    if not sys._getframe().f_back:  # A native thread.
        time.sleep(0.1)
    inside.pop()
    return handle

asyncio.BaseEventLoop.call_soon_threadsafe = deliver_and_linger
from batchlens.storage import dispatch, urls
dispatch.exists(urls.as_path(sys.argv[1]))
"""


def test_python_does_not_shut_down_under_a_native_thread(server):
    """That would abort the process, though only in one run of twenty."""
    words = [sys.executable, "-c", _SLOW_DELIVERY, f"{server.url}/none"]
    assert subprocess.run(words, capture_output=True, text=True).stdout == "0\n"


def test_a_server_that_refuses_head_is_asked_for_a_range(file, server):
    server.fault = lambda request: 403 if request.method == "HEAD" else None
    assert open_location(file.path).size == len(CONTENT)


def test_a_command_gives_up_on_a_failing_server_once(server, served, monkeypatch):
    monkeypatch.setattr(transfer, "GIVEN_UP_SECONDS", 600)
    write_corpus(served / "web", random_documents(0, 50))
    server.fault = lambda _: 503
    assert "(503)" in refusal("dump", f"{server.url}/web --sample 3")
    assert len(server.requests) == 1 + len(transfer.PAUSES)


@pytest.mark.parametrize("command", ["dump --sample 0", "verify", "find --tokens 5"])
def test_a_missing_corpus_is_named(server, command):
    assert f"{server.url}/none.idx does not exist" in refusal(command, f"{server.url}/none")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("gs://bucket/web", "only https://, http://, s3:// and hf://datasets/"),
        ("hf://datasets/web", "hf://datasets/OWNER/NAME"),
        ("s3://bucket/train.sh", "download it first"),
    ],
)
def test_an_address_that_cannot_be_read(server, url, cause):
    assert cause in refusal("dump --sample 0", url)


def test_nothing_is_written_to_a_server(server, served):
    corpus = write_corpus(served / "web", random_documents(0, 5))
    outcome = cli("merge --datasets", corpus, "--output-prefix s3://bucket/new")
    assert "s3://bucket/new.bin is on a server" in outcome.err
