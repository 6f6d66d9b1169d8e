"""Files of bare tokens on a server follow the same rules as indexed corpora."""

from pathlib import Path

import pytest

from batchlens.storage import range_cache
from stand_in_hub import SIGNATURE
from support import DATA, cli, dump, refusal

CONFIG = DATA / "runs/olmo-ranks-filter-uint32/config.yaml"


def config_reading(folder, root, ending=""):
    """Write just over 1 GB of zeros, and a config that names those files under `root`."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(3):
        with (folder / f"part-0{number}-00000.npy").open("wb") as file:
            file.truncate(10**6 if number else 10**9)
    text = CONFIG.read_text().replace("corpora/olmo-wide", root).replace(".npy", f".npy{ending}")
    Path("config.yaml").write_text(text)
    return "config.yaml"


@pytest.mark.parametrize("command", ["find --tokens 7 8", "verify --full"])
def test_a_scan_states_its_size_first(server, served, here, command):
    config = config_reading(served / "bucket", "s3://bucket")
    assert "fetches up to 1.0 GB" in refusal(command, config)
    assert server.bytes_asked() < 10**6


def test_a_batch_that_was_read_works_offline(server, here):
    server.folder = DATA
    words = CONFIG, f"--iteration 2 --path-map corpora={server.url}/corpora"
    first = dump(*words)
    assert server.bytes_asked(".npy")
    server.stop()
    range_cache._opened.cache_clear()
    assert dump(*words) == first


def test_a_signed_address_in_a_config_is_never_shown(server, served, here):
    config = config_reading(served, server.url, f"?X-Amz-Signature={SIGNATURE}")
    for command in ("info", "info --json", "verify", "dump --iteration 1"):
        outcome = cli(command, config)
        assert "holds a password or a signature" in outcome.out + outcome.err
        assert SIGNATURE not in outcome.out + outcome.err
    assert not server.requests
