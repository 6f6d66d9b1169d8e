import json
import shutil

import pytest

from release import RECORD, questions, run_released, unpack
from support import cli, random_documents, windows, words_of, write_corpus

# Sentences for people, and triage's scale: these keep their type, and may change their value.
FREE = {"message", "reason", "score", "warnings", "unchecked", "reasons", "folder"}
FREE |= {"loss_before"}  # An estimate of the level before a spike, which depends on its detector.
IN_THE_CHANGELOG = {("the flags of cache", "clear"), ("the flags of cache", "list")}


def breaks(old, new, where):
    """Yield each place where a program that read `old` would be surprised by `new`."""
    if old is None:  # It stood for "unknown", and may be known now.
        return
    if type(old) is not type(new) and {type(old), type(new)} != {int, float}:
        yield where, old, new
    elif where and where[-1] in FREE:
        return
    elif isinstance(old, dict):
        for key, value in old.items():
            yield from breaks(value, new.get(key, ...), (*where, key))
    elif isinstance(old, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from breaks(*pair, (*where, number))
    elif old != new:
        yield where, old, new


def test_commands_flags_fields_and_names_still_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = breaks(json.loads(RECORD.read_text()), questions.answers(), ())
    assert {where for where, _, _ in found} == IN_THE_CHANGELOG


def test_a_cache_that_the_release_filled_does_no_harm(here, cache):
    if not (shutil.which("git") and unpack("released")):
        pytest.skip("needs a clone with the release's commit")
    write_corpus("a", random_documents(0, 3000))
    run = "a --trainer megatron --split 1 --seq-length 8 --global-batch-size 8 --train-iters 9000"
    asked = words_of("dump", run, "--range 8990 9000 --format jsonl")
    printed = run_released("released", "-m", "batchlens_tui", *asked)
    expected = [json.loads(line)["tokens"] for line in printed.splitlines()]
    (left,) = (cache / "orders").iterdir()
    assert windows(run, "--range 8990 9000") == expected
    # Both releases may share a home folder for a while.
    assert run_released("released", "-m", "batchlens_tui", *asked) == printed
    assert (cli("cache clear").status, left.exists()) == (0, False)
