"""Small inputs like those of real teams, with the right results."""

import json
import shutil
from pathlib import Path

import pytest

from support import CORPORA, cli, digest

FOLDERS = Path(__file__).parent / "data"
CASES = {
    case["name"]: (listing.parent, case)
    for listing in sorted(FOLDERS.glob("*/expected.json"))
    for case in json.loads(listing.read_text())
}


def trimmed(found, expected):
    """Return the output without the fields that the case does not speak of."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: trimmed(found[key], expected[key]) for key in expected if key in found}
    if isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        return list(map(trimmed, found, expected))
    return found


@pytest.mark.parametrize("name", CASES)
def test_case(name, tmp_path, monkeypatch):
    folder, case = CASES[name]
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "field"))
    Path("corpora").symlink_to(CORPORA)
    outcome = cli(case["args"])
    assert outcome.status == case["exit"], outcome.err
    assert case.get("stdout_has", "").lower() in outcome.out.lower()
    assert case.get("stderr_has", "").lower() in outcome.err.lower()
    if "json" in case:
        assert trimmed(outcome.json, case["json"]) == case["json"]
    if "windows" in case:
        rows = [record["tokens"] for record in outcome.records]
        assert {"count": len(rows), "sha256": digest(rows)} == case["windows"]
