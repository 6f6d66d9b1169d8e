"""Reading from servers on loopback, each of whose answers is 30 ms late."""

import os

from benchmarks.measuring import batchlens, judge, measure, pile_lengths, show
from range_server import RangeServer
from stand_in_hub import StandInHub
from support import PROGRAM, write_sparse_corpus

LATENCY = 0.03
STEP_BYTES = 1024 * 2049 * 2
_TIMED_BATCH = """
import sys, time, batchlens
run = batchlens.open_run(sys.argv[1:])
run.window(0)
began = time.perf_counter(), time.process_time()
run.batch(200)
print(time.perf_counter() - began[0], time.process_time() - began[1])
"""


def pythia(folder):
    with StandInHub(latency=LATENCY) as hub:
        os.environ.update(HF_ENDPOINT=hub.url, HF_TOKEN="dummy", HF_HUB_OFFLINE="0")
        os.environ["HF_HOME"] = str(folder / "hub")
        step = "dump pythia-70m-deduped --force --output-file", folder / "step.jsonl"
        show("A step of Pythia as text, nothing cached", batchlens(*step, "--iteration 7150"))
        judge("  requests, with redirects", len(hub.requests + hub.files.requests), "", "<=", 10)
        judge("  bytes, for each of its own", hub.files.bytes_asked() / STEP_BYTES, "", "<=", 1.5)


def on_s3(folder, documents):
    (folder / "bucket").mkdir(exist_ok=True)
    write_sparse_corpus(folder / f"bucket/web{documents}", pile_lengths(documents))
    run = (
        f"--trainer megatron --data-path s3://bucket/web{documents} --split 1,0,0 --eval-iters 0 "
        "--seq-length 2048 --global-batch-size 1024 --train-iters 500"
    )
    with RangeServer(folder, LATENCY) as server:
        os.environ.update(AWS_ENDPOINT_URL=server.url, AWS_ENDPOINT_URL_S3=server.url)
        os.environ.update(AWS_ACCESS_KEY_ID="dummy", AWS_SECRET_ACCESS_KEY="dummy")
        batch = "dump", run, "--force --output-file", folder / "batch.npy"
        show(f"{documents:,} documents on S3, nothing cached", batchlens(*batch, "--iteration 1"))
        server.requests.clear()
        show("  another batch, as a command", batchlens(*batch, "--iteration 100"))
        show("  its requests", f"{len(server.requests):,}, for {server.bytes_asked() / 1e6:.1f} MB")
        timed = measure([PROGRAM[0], "-c", _TIMED_BATCH], run)
        seconds, cpu_seconds = map(float, timed.out.split())
        judge(f"  another, in an open run: {cpu_seconds:.2f} CPU s", seconds, " s", "<", 3)


def run(folder):
    pythia(folder)
    for documents in (2_000_000, 20_000_000):
        on_s3(folder, documents)
