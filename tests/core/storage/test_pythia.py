"""Pythia by name, against a stand-in for the hub that has the published sizes."""

import time

import numpy as np
import pytest

import batchlens
from batchlens.common.progress import Observer, observed_by
from batchlens.errors import Cancelled
from batchlens.storage.allowance import HUB_REQUESTS
from batchlens.storage.servers import server_of
from batchlens.storage.urls import as_path
from stand_in_hub import Held, batch_of, index_of, text_of
from support import cli, random_documents, refusal, windows, write_corpus

STANDARD, DEDUPED = "pile-standard-pythia-preshuffled", "pile-deduped-pythia-preshuffled"
STEP_BYTES = 4_196_352


@pytest.mark.parametrize(
    ("name", "dataset", "iteration"),
    [
        ("pythia-70m-deduped", DEDUPED, 1000),
        ("EleutherAI/pythia-1.4b", STANDARD, 1),
        ("pythia-12b-deduped", DEDUPED, 7150),  # It crosses the end of a shard.
        ("Pythia-6.9B", STANDARD, 143_000),
    ],
)
def test_a_step_is_right_and_cheap(hub, tmp_path, name, dataset, iteration):
    cli("dump", name, f"--iteration {iteration} --output-file", tmp_path / "step.npy")
    assert np.array_equal(np.load(tmp_path / "step.npy"), batch_of(dataset, iteration))
    assert hub.files.bytes_asked(".bin") == STEP_BYTES
    assert hub.files.bytes_asked(".idx") == 34
    assert len(hub.requests) + len(hub.files.requests) <= 6


def test_text_comes_with_the_models_tokenizer_and_a_word_on_eods(hub):
    outcome = cli("dump pythia-70m-deduped --sample 1025")
    assert text_of(batch_of(DEDUPED, 2)[1]) in outcome.out
    assert "hold no EOD" in outcome.err


def test_the_deduplicated_set_is_read_at_its_pinned_commit(hub):
    windows("pythia-70m-deduped --sample 0")
    revisions = {request.path.split("/")[5] for request in hub.files.requests}
    assert revisions == {"4647773ea142ab1ff5694602fa104bbf49088408"}


def test_what_was_read_works_without_the_hub(hub):
    first = cli("dump pythia-410m --sample 5000")
    hub.stop()
    assert cli("dump pythia-410m --sample 5000") == first
    assert "cannot connect" in refusal("dump pythia-410m --sample 5001")


def test_the_hub_is_not_asked_if_it_is_switched_off(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE is set" in refusal("dump pythia-70m --sample 0")
    assert not hub.requests


@pytest.mark.parametrize(
    ("name", "file", "cause"),
    [
        ("document.idx", index_of(windows=146_431_999), "is not the published one"),
        ("document.idx", index_of(size=1_757_184_050), "published with 1,757,184,042"),
        ("document-00000-of-00020.bin", Held(b"", 29 * 10**9), "published with 30,000,000,000"),
        ("document-00000-of-00020.bin", Held(b"", 10), "shorter than"),
    ],
)
def test_a_mismatch_with_the_table_is_an_error(hub, name, file, cause):
    hub.replaced[name] = file
    assert cause in refusal("dump pythia-70m --iteration 2")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("pythia-70m-v0", "v0 models is not confirmed"),
        ("EleutherAI/pythia-1b-deduped-v0", "v0 models is not confirmed"),
        ("pythia-160m-seed3", "order of its own"),
        ("pythia-160m-data-seed1", "order of its own"),
        ("pythia-13b", "not a Pythia run whose order is known"),
    ],
)
def test_a_model_of_unconfirmed_order_is_refused_by_name(hub, name, cause):
    message = refusal("info", name)
    assert name in message
    assert cause in message
    assert not hub.requests


@pytest.mark.parametrize(("name", "assumes"), [("14m", True), ("31m", True), ("70m", False)])
def test_the_smallest_models_state_their_assumption(hub, name, assumes):
    assert ("Assumed: --data-path" in cli(f"dump pythia-{name} --sample 0").err) is assumes


def test_the_run_has_its_length_and_its_checkpoints(hub):
    run = batchlens.open_run("pythia-160m")
    assert run.train_iters == 143_000
    assert run.checkpoints[:12] == [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1000, 2000]
    assert len(run.checkpoints) == 153


def test_a_local_file_of_that_name_wins(hub, here):
    documents = random_documents(0, 3)
    write_corpus("pythia-70m", documents)
    assert windows("pythia-70m") == documents


def test_a_path_map_leads_to_a_downloaded_copy(hub, here):
    stored = np.arange(3 * 2049).reshape(3, -1).tolist()
    write_corpus("pile/document", stored)
    moved = f"--path-map hf://datasets/EleutherAI/{DEDUPED}=pile"
    assert windows("pythia-70m-deduped --sample 2", moved) == stored[2:]
    assert not hub.files.requests


def test_requests_wait_when_the_hubs_rate_limit_is_used_up(hub):
    run = batchlens.open_run("pythia-70m")
    host = server_of(as_path("hf://datasets/any/other/file"))[0].host
    host.request_times.extend([time.monotonic()] * HUB_REQUESTS)
    hub.requests.clear()

    class Impatient(Observer):
        waits = 0

        def progress(self, task, done, total):
            self.waits += "rate limit" in task
            if self.waits > 3:
                raise Cancelled

    with observed_by(Impatient()), pytest.raises(Cancelled):
        run.window(0)
    assert not hub.requests


def test_triage_keeps_under_the_hubs_rate_limit(hub):
    outcome = cli("triage pythia-70m --sample-id-range 0 8 --json")
    assert outcome.json["examined"] == 8
    assert len(hub.requests) < 500
