"""Large fetches need a yes, what was fetched is kept, and secrets stay where they belong."""

import subprocess
import sys

import numpy as np
import pytest

import batchlens
from batchlens.errors import Cancelled, DataError, LargeFetch
from batchlens.storage import cache_folder, range_cache, s3_access, servers
from batchlens.storage.allowance import Allowance, allowed_by
from batchlens.storage.dispatch import open_location
from batchlens.storage.urls import as_path
from stand_in_hub import SIGNATURE
from support import CORPORA, cli, random_documents, refusal, windows, write_corpus

CONTENT = np.random.default_rng(0).bytes(3_000_000)
PILE = "hf://datasets/EleutherAI/pile-standard-pythia-preshuffled/document"


@pytest.fixture
def url(server, served):
    (served / "file").write_bytes(CONTENT)
    return as_path(f"{server.url}/file")


def as_a_new_process():
    range_cache._opened.cache_clear()


def all_bytes_under(folder):
    return b"".join(bytes(file) + file.read_bytes() for file in folder.rglob("*") if file.is_file())


# Large fetches.


@pytest.mark.parametrize(
    ("command", "size"),
    [
        ("find pythia-70m --tokens 7 8", "600 GB"),
        ("verify pythia-70m --full", "600 GB"),
        ("dump pythia-70m --range 1 1000", "4.2 GB"),
        ("triage pythia-70m --range 1 500", "2.6 GB"),
        (f"merge --datasets {PILE} --output-prefix pile", "602 GB"),
    ],
)
def test_large_work_states_its_size_and_fetches_nothing(hub, here, command, size):
    message = refusal(command)
    assert f"fetches up to {size}, in about" in message
    assert "--max-fetch" in message
    assert hub.files.bytes_asked(".bin") < 10_000


def test_the_library_refuses_large_work_too(hub):
    with pytest.raises(LargeFetch, match="600 GB"):
        batchlens.find(batchlens.open_run("pythia-70m"), tokens=[7, 8])


def test_the_flag_overrides_the_variable(hub, monkeypatch):
    monkeypatch.setenv("BATCHLENS_MAX_FETCH", "100k")
    assert "410 kB" in refusal("dump pythia-70m --sample-id-range 0 100 --format jsonl")
    assert len(windows("pythia-70m --sample-id-range 0 100 --max-fetch 1M")) == 100


def test_work_that_did_not_state_its_size_stops_at_the_limit(url, server):
    file = open_location(url)
    with allowed_by(Allowance(250_000)), pytest.raises(LargeFetch, match="300 kB"):
        for offset in range(0, len(CONTENT), 100_000):
            file.read_bytes(offset, 100_000)
    assert server.bytes_asked() == 200_000


def test_only_a_yes_goes_on(url, server):
    file = open_location(url)
    with allowed_by(Allowance(10, ask=lambda _: False)), pytest.raises(Cancelled):
        file.read_bytes(0, 100)
    assert server.bytes_asked() == 0
    with allowed_by(Allowance(10, ask=lambda _: True)):
        assert file.read_bytes(0, 100) == CONTENT[:100]


def test_local_commands_import_nothing_for_servers():
    program = (
        "import sys; from batchlens_tui.cli import execute; "
        f"execute(['dump', '{CORPORA}/web', '--sample', '0']); "
        "print({'obstore', 'asyncio', 'huggingface_hub', 'botocore'} & set(sys.modules))"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert printed.stdout.splitlines()[-1] == "set()"


# The cache.


def test_only_what_is_missing_is_fetched(url, server):
    open_location(url).read_bytes(100_000, 100_000)
    as_a_new_process()
    server.requests.clear()
    assert open_location(url).read_bytes(50_000, 200_000) == CONTENT[50_000:250_000]
    assert server.bytes_asked() == 100_000


def test_a_corpus_that_was_read_works_offline(server, served):
    documents = random_documents(0, 50)
    write_corpus(served / "bucket/web", documents)
    windows("s3://bucket/web")
    server.stop()
    as_a_new_process()
    outcome = cli("dump s3://bucket/web --format jsonl")
    assert [record["tokens"] for record in outcome.records] == documents
    assert "s3://bucket cannot be reached" in outcome.err


def test_a_refusal_is_not_taken_for_being_offline(url, server):
    open_location(url).read_bytes(0, 10)
    server.fault = lambda _: 401
    with pytest.raises(DataError, match="401"):
        open_location(url)


@pytest.mark.parametrize("limit", [0, 1000, 100_000, 1_000_000])
def test_the_cache_keeps_to_its_limit(url, cache, monkeypatch, limit):
    monkeypatch.setenv("BATCHLENS_CACHE_SIZE", str(limit))
    file = open_location(url)
    for offset in (*range(0, len(CONTENT), 500_000), 0):
        assert file.read_bytes(offset, 500_000) == CONTENT[offset : offset + 500_000]
        assert sum(f.stat().st_size for f in cache.rglob("*") if f.is_file()) <= limit


@pytest.mark.parametrize("name", ["content", "ranges"])
@pytest.mark.parametrize("cut", [False, True])
def test_a_damaged_cache_is_fetched_again(url, cache, name, cut):
    open_location(url).read_bytes(0, 300_000)
    for file in cache.rglob(name):
        damaged = bytearray(file.read_bytes())
        damaged[17::59] = bytes(len(damaged[17::59]))
        file.write_bytes(damaged[:50] if cut else damaged)
    as_a_new_process()
    assert open_location(url).read_bytes(0, 300_000) == CONTENT[:300_000]


def test_a_cache_that_cannot_be_written_only_costs_time(url, served, monkeypatch):
    monkeypatch.setenv("BATCHLENS_CACHE_DIR", str(served / "file"))
    assert open_location(url).read_bytes(5, 10) == CONTENT[5:15]


def test_clearing_the_cache_removes_fetched_ranges(url, cache):
    file = open_location(url)
    file.read_bytes(0, 100_000)
    assert "data fetched from http://127.0.0.1" in cli("cache").out
    cli("cache clear")
    assert not any(cache_folder.entries_folder().iterdir())
    assert file.read_bytes(0, 100_000) == CONTENT[:100_000]


# Secrets.


def test_the_token_goes_only_to_the_hub(hub, url, server, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "dummy-token")
    windows("pythia-70m --sample 0")
    open_location(url)
    open_location(as_path(f"{hub.url}/EleutherAI/pythia-70m/resolve/main/tokenizer.json"))
    *by_name, by_address = hub.requests
    assert {request.headers["authorization"] for request in by_name} == {"Bearer dummy-token"}
    assert "dummy-token" not in str([*hub.files.requests, *server.requests, by_address])


@pytest.mark.parametrize("fault", [None, 403, 500, "cut-body", "hang-up", "shift-range"])
def test_a_signed_address_reaches_no_message_and_no_file(hub, cache, monkeypatch, fault):
    monkeypatch.setenv("HF_TOKEN", "dummy-token")
    hub.files.fault = lambda request: fault if request.path.endswith(".bin") else None
    outcome = cli("dump pythia-70m --sample 0 --format jsonl")
    assert outcome.status == (2 if fault else 0)
    seen = (outcome.out + outcome.err).encode() + all_bytes_under(cache)
    assert SIGNATURE.encode() not in seen
    assert b"dummy-token" not in seen


@pytest.mark.parametrize("fault", [None, 403])
def test_keys_reach_no_message_and_no_file(server, served, cache, monkeypatch, fault):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "dummy-session")
    write_corpus(served / "bucket/web", random_documents(0, 5))
    server.fault = lambda _: fault
    outcome = cli("dump s3://bucket/web --format jsonl")
    assert "Credential=dummy-" in server.requests[0].headers["authorization"]
    assert b"dummy-" not in (outcome.out + outcome.err).encode() + all_bytes_under(cache)


@pytest.mark.parametrize("form", ["http://me:hunter2@{}/web", "http://{}/web.bin?sig=hunter2"])
@pytest.mark.parametrize("command", ["info {}", "verify {}", "info --data-path a --path-map a={}"])
def test_an_address_with_a_secret_is_refused_and_never_shown(server, form, command):
    address = form.format(server.url.removeprefix("http://"))
    outcome = cli(command.format(address))
    assert "holds a password or a signature" in outcome.out + outcome.err
    assert "hunter2" not in outcome.out + outcome.err
    assert not server.requests


# Metadata services. These only look at what would be done.


@pytest.fixture
def no_profile(tmp_path):
    names = "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"
    return dict.fromkeys(names, str(tmp_path / "none"))


@pytest.mark.parametrize(("word", "is_unsigned"), [("", True), ("true", True), ("false", False)])
def test_without_keys_only_the_users_word_allows_a_search(no_profile, word, is_unsigned):
    access = s3_access.find_access({**no_profile, "AWS_EC2_METADATA_DISABLED": word})
    assert access.config.get("skip_signature", False) is is_unsigned
    assert bool(access.provider) is is_unsigned


def test_a_public_bucket_is_read_unsigned(server, served, no_profile, monkeypatch):
    chosen = (*no_profile.items(), ("AWS_ENDPOINT_URL", server.url))
    monkeypatch.setattr(s3_access, "environment", lambda: chosen)
    write_corpus(served / "bucket/web", [[1, 2]])
    assert windows("s3://bucket/web") == [[1, 2]]
    assert not any("authorization" in request.headers for request in server.requests)


def test_a_profile_gives_its_keys_and_has_no_way_to_a_metadata_service(
    server, served, tmp_path, monkeypatch
):
    from botocore.credentials import CredentialResolver

    keys = tmp_path / "credentials"
    keys.write_text("[team]\naws_access_key_id = dummy-team\naws_secret_access_key = dummy\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(keys))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_PROFILE", "team")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    ways = {}

    def load_from_the_file(resolver):
        ways.update({provider.METHOD: provider for provider in resolver.providers})
        return ways["shared-credentials-file"].load()

    monkeypatch.setattr(CredentialResolver, "load_credentials", load_from_the_file)
    write_corpus(served / "bucket/web", [[1, 2]])
    windows("s3://bucket/web")
    assert "Credential=dummy-team/" in server.requests[0].headers["authorization"]
    assert not ways.keys() & {"iam-role", "container-role"}


@pytest.mark.parametrize(
    ("host", "expected"),
    [("169.254.0.1", True), ("metadata.", True), ("127.0.0.1", False), ("data.example", False)],
)
def test_which_hosts_count_as_metadata_services(host, expected):
    assert servers.is_metadata_service(host) is expected
