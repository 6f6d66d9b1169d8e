"""Runs whose corpora are on servers have the windows that the trainers recorded."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import batchlens
from batchlens.storage import remote
from support import (
    CORPORA,
    DATA,
    cli,
    digest,
    refusal,
    windows,
    write_corpus,
    write_sparse_corpus,
)

ADVICE = DATA.parents[1] / "field/data/advice"
LOG = ADVICE / "s3.log"
"""Megatron Core's log of a run on s3://bucket/code, with its indexes kept in index-copies/."""


def recorded_digest():
    cases = json.loads((ADVICE / "expected.json").read_text())
    case = next(case for case in cases if case["name"] == "object-storage-mapped-to-a-copy")
    return case["windows"]["sha256"]


@pytest.fixture(scope="module")
def moto():
    from botocore.session import Session
    from moto.server import ThreadedMotoServer

    started = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    started.start()
    url = f"http://127.0.0.1:{started.get_host_and_port()[1]}"
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    client = Session().create_client("s3", "us-east-1", endpoint_url=url, **keys)
    client.create_bucket(Bucket="bucket")
    for file in (*CORPORA.glob("*.*"), *CORPORA.glob("sharded/*")):
        key = str(file.relative_to(CORPORA))
        client.put_object(Bucket="bucket", Key=key, Body=file.read_bytes())
    yield url
    started.stop()


@pytest.fixture
def s3(moto, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto)


@pytest.fixture
def bucket(server, served):
    shutil.copytree(CORPORA, served / "bucket")
    return served / "bucket"


def sharded_prefix():
    return next(CORPORA.glob("sharded/*.idx")).relative_to(CORPORA).with_suffix("")


def test_a_run_on_s3_opens_from_its_log(s3):
    assert digest(windows(LOG, "--iteration 1")) == recorded_digest()


def test_shards_on_s3_are_found_by_listing(s3):
    assert windows(f"s3://bucket/{sharded_prefix()}") == windows(CORPORA / sharded_prefix())


def test_a_missing_bucket_is_named(s3):
    assert "s3://other/code.idx does not exist" in refusal("dump s3://other/code --sample 0")


@pytest.mark.parametrize(
    "command",
    [
        "dump --range 1 3 --format jsonl",
        "find --tokens 0 --max-hits 20 --json",
        "stats --json",
        "triage --iteration 2 --json",
        "verify --full --json",
    ],
)
def test_commands_answer_as_on_a_local_blend(bucket, in_data, command):
    flags = (
        "--trainer megatron --seq-length 24 --global-batch-size 8 --micro-batch-size 2 "
        "--train-iters 30 --split 8,1,1 --eval-iters 0 --data-path 2 corpora/web 1 corpora/code"
    )
    local = cli(command, flags)
    on_s3 = cli(command, flags.replace("corpora/", "s3://bucket/"))
    assert "s3://bucket/web" in on_s3.out
    assert on_s3.out.replace("s3://bucket/", "corpora/") == local.out


def test_a_path_map_points_at_a_web_server(bucket, server):
    moved = f"--path-map s3://bucket={server.url}/bucket"
    assert digest(windows(LOG, "--iteration 1", moved)) == recorded_digest()


def test_a_path_map_points_at_the_hub(hub, served):
    shutil.copytree(CORPORA, served / "team/data")
    moved = "--path-map s3://bucket=hf://datasets/team/data@v1"
    assert digest(windows(LOG, "--iteration 1", moved)) == recorded_digest()


def test_lists_and_tokenizers_follow_a_path_map_too(server, served):
    write_corpus(served / "web", [[1, 2, 0]] * 9)
    (served / "blend.txt").write_text("/data/web")
    (served / "words").mkdir()
    (served / "words/vocab.json").write_text('{"<|endoftext|>": 0, "to": 1, "day": 2}')
    flags = "--data-args-path /data/blend.txt --tokenizer /data/words --split 1,0,0 --seq-length 3"
    run = "--trainer megatron --train-samples 4 --global-batch-size 1 --eval-iters 0"
    assert "today" in cli("dump --sample 0", run, flags, f"--path-map /data={server.url}").out


@pytest.mark.parametrize("by_a_shard", [False, True])
def test_shards_on_a_server_that_cannot_list(bucket, server, by_a_shard):
    named = (
        min(bucket.glob("sharded/*.bin")).relative_to(bucket) if by_a_shard else sharded_prefix()
    )
    assert windows(f"{server.url}/bucket/{named}") == windows(CORPORA / sharded_prefix())


@pytest.mark.parametrize("is_large", [False, True])
def test_the_index_is_fetched_once(server, served, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(remote, "_SMALL_INDEX", 0)
    write_sparse_corpus(served / "web", [3] * 30_000)
    run = f"--trainer megatron --data-path {server.url}/web --seq-length 8 --split 1,0,0"
    run += " --train-samples 9999 --global-batch-size 200 --eval-iters 0"
    windows(run, "--iteration 1")
    server.requests.clear()
    windows(run, "--iteration 40")
    assert server.bytes_asked(".idx") == 0


@pytest.mark.parametrize(("kept", "is_fetched"), [(None, False), (100, True)])
def test_the_trainers_copy_of_the_index_is_used_if_whole(bucket, server, here, kept, is_fetched):
    copy = Path("index-copies/bucket/code.idx")
    copy.parent.mkdir(parents=True)
    copy.write_bytes((CORPORA / "code.idx").read_bytes()[:kept])
    assert digest(windows(LOG, "--iteration 1")) == recorded_digest()
    fetched = [r for r in server.requests if r.method == "GET" and r.path.endswith(".idx")]
    assert bool(fetched) is is_fetched


def test_neighbours_are_joined_and_far_ranges_are_not(server, served):
    tokens = np.arange(200_000).reshape(200, -1) % 60_000
    write_corpus(served / "web", tokens.tolist())
    corpus = batchlens.open_corpus(f"{server.url}/web")
    server.requests.clear()
    wanted = np.array([150, 3, 2, 5, 151])
    read = corpus.gather(wanted, np.zeros_like(wanted), np.full_like(wanted, 1000))
    assert np.array_equal(read, tokens[wanted].ravel())
    assert {request.span for request in server.requests} == {
        range(4000, 12_000),
        range(300_000, 304_000),
    }


def test_a_remote_corpus_is_merged_into_a_local_one(bucket, here):
    cli("merge --datasets s3://bucket/web --output-prefix copy")
    assert Path("copy.bin").read_bytes() == (CORPORA / "web.bin").read_bytes()
