"""Digests of what the real trainers fed their models."""

import hashlib
import json
from pathlib import Path

import pytest

from support import DATA, case, cli, digest, windows

pytestmark = pytest.mark.usefixtures("in_data")


def names(folder, pattern):
    return sorted(path.name.removesuffix(pattern[1:]) for path in (DATA / folder).glob(pattern))


def assert_case_holds(name, source):
    for check in case(name)["checks"]:
        rows = windows(source, check["args"])
        assert (len(rows), digest(rows)) == (check["count"], check["sha256"]), check["args"]


@pytest.mark.parametrize("kernels", ["never", "always"])
@pytest.mark.parametrize("name", names("cases", "*.json"))
def test_case(name, kernels, monkeypatch):
    monkeypatch.setenv("BATCHLENS_KERNELS", kernels)
    assert_case_holds(name, [*case(name)["args"], "--recompute"])


@pytest.mark.parametrize("name", names("logs", "*.log"))
def test_a_log_alone_gives_its_case(name):
    assert_case_holds(name, [f"logs/{name}.log"])
    info = cli("info --json", [f"logs/{name}.log"]).json
    assert info["warnings"] == []
    assert info["provenance"] in ("matches-log", "trainer-index-maps")


@pytest.mark.parametrize("name", names("trainer-caches", "*"))
def test_the_trainers_maps_give_their_case(name):
    source = [f"trainer-caches/{name}", *case(name)["args"]]
    assert cli("info --json", source).json["provenance"] == "trainer-index-maps"
    assert_case_holds(name, source)


@pytest.mark.parametrize("run", json.loads((DATA / "schedules.json").read_text()))
def test_consumed_samples_of_real_runs(run):
    for iteration, consumed in run["consumed_samples_after_iteration"].items():
        answer = cli("convert --json --iteration", iteration, run["args"]).json
        assert answer["train_iters"] == run["train_iters"]
        assert answer["spans"][0]["sample_ids"][1] == consumed
        back = cli("convert --json --sample", consumed - 1, run["args"]).json
        assert back["spans"][0]["iterations"] == [int(iteration)] * 2


@pytest.mark.parametrize("merge", json.loads((DATA / "merge.json").read_text()))
def test_serial_merge(merge, tmp_path):
    assert cli("merge --datasets", merge["inputs"], "--output-prefix", tmp_path / "all").status == 0
    for kind in ("bin", "idx"):
        content = Path(tmp_path / f"all.{kind}").read_bytes()
        assert hashlib.sha256(content).hexdigest() == merge[f"{kind}_sha256"]
