import pytest

from batchlens.storage import transfer
from range_server import RangeServer
from stand_in_hub import StandInHub


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(transfer, "PAUSES", (0,) * len(transfer.PAUSES))
    monkeypatch.setattr(transfer, "GIVEN_UP_SECONDS", 0)


@pytest.fixture
def served(tmp_path):
    """The folder that `server` and `hub` serve."""
    (tmp_path / "served").mkdir()
    return tmp_path / "served"


@pytest.fixture
def server(served, monkeypatch):
    """It is also the endpoint of s3://, where each folder is a bucket."""
    with RangeServer(served) as started:
        monkeypatch.setenv("AWS_ENDPOINT_URL", started.url)
        yield started


@pytest.fixture
def hub(served, tmp_path, monkeypatch):
    with StandInHub(served) as started:
        monkeypatch.setenv("HF_ENDPOINT", started.url)
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        yield started
