import json
import os
import re
import resource
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import (
    CORPORA,
    PROGRAM,
    case,
    cli,
    digest,
    dump,
    random_documents,
    read_corpus,
    refusal,
    snapshot_of,
    windows,
    write_corpus,
)
from written_logs import LOG, OTHER_WEIGHTS, append, job, lines

VERSION_1 = Path(__file__).parent / "data" / "version-1"
BY_FLAGS = (
    "--trainer megatron --trainer-version 0.16 --data-path 1 corpora/web 1 corpora/code --seed 3 "
    "--split 8,1,1 --seq-length 16 --global-batch-size 4 --train-iters 20 --eval-iters 0"
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A log of 20 iterations, beside copies of its corpora."""
    (tmp_path / "run/corpora").mkdir(parents=True)
    for name in ("web.idx", "web.bin", "code.idx", "code.bin"):
        shutil.copyfile(CORPORA / name, tmp_path / "run/corpora" / name)
    monkeypatch.chdir(tmp_path / "run")
    return append(job(), lines(1, 20))


def add(*parts):
    outcome = cli("marks", *parts, "--add")
    assert outcome.status == 0, outcome.err


def marks(*parts):
    return cli("marks", *parts, "--json").json["marks"]


def files_in(user_folder):
    return sorted(path for path in user_folder.rglob("*") if path.is_file())


def test_each_kind_of_mark_is_listed_with_its_note(run):
    add(run, "--iteration 7 --note first")
    add(run, "--sample 20 --note", ["naïve [/x] 字"])
    add(run, "--corpus code --document 3")
    iteration, window, document = marks(run)
    assert (iteration["iteration"], iteration["sample"], iteration["note"]) == (7, None, "first")
    assert (window["iteration"], window["sample"], window["note"]) == (3, 20, "naïve [/x] 字")
    assert (document["corpus"], document["document"]) == (os.path.abspath("corpora/code"), 3)


def test_marks_are_not_kept_in_the_cache_or_beside_the_data(run, user_folder, cache):
    before = snapshot_of(".")
    add(run, "--sample 20")
    shutil.rmtree(cache)
    assert snapshot_of(".") == before
    assert len(files_in(user_folder / "data")) == len(marks(run)) == 1


def test_removing_takes_only_that_mark(run):
    add(run, "--iteration 1")
    add(run, "--iteration 2")
    cli("marks", run, "--remove", marks(run)[0]["id"])
    assert [mark["iteration"] for mark in marks(run)] == [2]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--add", "Say what to mark"),
        ("--sample 3", "--add"),
        ("--add --iteration 1001", "no iteration 1,001"),
        ("--add --sample 99999999", "past the end"),
        ("--add --iteration 9 --sample 0", "does not read sample 0"),
        ("--add --document 3", "--corpus"),
        ("--add --corpus books --document 3", "no corpus books"),
        ("--add --corpus web --document 999999", "has documents 0 to"),
        ("--add --iteration 1 --note " + "x" * 10_001, "limit"),
        ("--remove ../x", "no mark"),
    ],
    ids=lambda value: value[:40],
)
def test_what_cannot_be_marked_is_refused(run, user_folder, words, cause):
    assert cause in refusal("marks", run, words)
    assert files_in(user_folder) == []


def test_a_run_stays_the_same_as_it_grows_and_however_it_is_named(run, monkeypatch):
    add(run, "--sample 20")
    append(lines(21, 30))
    Path("later.log").write_text(job(25) + lines(26, 40))
    assert len(marks(run, "later.log")) == 1
    monkeypatch.chdir("..")
    assert [mark["status"] for mark in marks("run")] == ["same"]


def test_a_mark_follows_its_job_when_an_earlier_log_is_added(run):
    Path("later.log").write_text(job(10, seed=7) + lines(11, 40))
    add("later.log --iteration 15")
    (mark,) = marks(run, "later.log")
    assert (mark["job"], mark["status"]) == (2, "same")


def test_another_run_has_its_own_marks(run):
    add(run, "--sample 20")
    add(BY_FLAGS, "--sample 20")
    Path("other.log").write_text(job(seed=1) + lines(1, 20))
    assert marks("other.log") == []
    assert marks(BY_FLAGS, "--seed 4") == []
    assert len(marks(BY_FLAGS, "--train-iters 30")) == 1


def test_a_log_with_times_keeps_its_marks_when_it_moves(run, monkeypatch):
    LOG.write_text(job() + lines(1, 20).replace(" iteration", " [2026-01-02 03:04:05] iteration"))
    add(run, "--corpus web --document 3")
    monkeypatch.chdir("..")
    os.rename("run", "archived")
    (mark,) = marks("archived/train.log")
    assert (mark["corpus"], mark["status"]) == (os.path.abspath("archived/corpora/web"), "same")


def test_a_mark_of_a_job_that_is_rolled_back_keeps_its_window(run):
    first_attempt = windows(run, "--iteration 15")
    add(run, "--iteration 15")
    append(job(10, data_path=OTHER_WEIGHTS), lines(11, 30))
    (mark,) = marks(run)
    assert mark["status"] == "same"
    assert windows(mark["command"][2:]) == first_attempt != windows(run, "--iteration 15")


@pytest.mark.parametrize("place", ["--sample 0", "--iteration 1", "--corpus web --document 3"])
def test_a_mark_says_when_its_tokens_have_changed(run, place):
    add(run, place)
    for name in ("corpora/web.bin", "corpora/code.bin"):
        (np.fromfile(name, np.uint8) ^ 1).tofile(name)
    assert marks(run)[0]["status"] == "changed"
    assert "no longer the same" in cli("marks", run).out
    assert "no longer the same" in cli("marks", run, "--markdown").out


def test_a_mark_says_when_the_order_has_changed(run):
    add(run, "--sample 20")
    assert marks(run, "--seed 5")[0]["status"] == "changed"


def test_an_iteration_can_be_marked_without_the_data(run):
    shutil.rmtree("corpora")
    add(run, "--iteration 7")
    assert [(mark["iteration"], mark["status"]) for mark in marks(run)] == [(7, "unchecked")]


def test_marks_are_listed_when_the_data_is_gone(run):
    add(run, "--sample 20 --note kept")
    shutil.rmtree("corpora")
    assert [(mark["note"], mark["status"]) for mark in marks(run)] == [("kept", "unchecked")]


@pytest.mark.parametrize("way", ["log", "flags", "path map", "log elsewhere"])
def test_the_commands_of_a_hand_over_work_from_any_folder(run, tmp_path, monkeypatch, way):
    named = {"log": "train.log", "flags": BY_FLAGS}.get(way)
    code = read_corpus("corpora/code")
    if way == "path map":
        os.rename("corpora", "it's moved")
        named = shlex.join(["train.log", "--path-map", "corpora=it's moved"])
    if way == "log elsewhere":
        os.renames("train.log", "../logs/of/today/train.log")
        named = "../logs/of/today/train.log"
    expected = [windows(named, "--sample 9"), windows(named, "--iteration 2"), [code[3]]]
    for place in ("--sample 9", "--iteration 2", "--corpus code --document 3"):
        add(named, place)
    commands = re.findall(r"(?m)^batchlens dump (.*)", cli("marks", named, "--markdown").out)
    monkeypatch.chdir(tmp_path / "..")
    assert list(map(windows, commands)) == expected


def test_a_document_of_bare_tokens_is_handed_over_through_its_run(in_data, monkeypatch):
    named = case("olmo-recipe-uint16")["args"]
    span = dump(named, "--sample 1")[0]["documents"][0]
    add(named, ["--corpus", span["corpus"], "--document", span["document"]])
    (mark,) = marks(named)
    monkeypatch.chdir("/")
    (hit,) = cli(mark["command"][1:], "--json").json["hits"]
    assert hit["document"] == span["document"]


def test_eight_writers_at_once_lose_nothing(run):
    words = [*PROGRAM, "marks", str(run), "--add", "--corpus", "web", "--document", "3", "--note"]
    writers = [subprocess.Popen([*words, str(n)], stdout=subprocess.DEVNULL) for n in range(8)]
    assert [writer.wait() for writer in writers] == [0] * 8
    assert sorted(mark["note"] for mark in marks(run)) == list("01234567")


def test_a_write_that_fails_loses_nothing(run, user_folder):
    add(run, "--corpus web --document 3")
    before = snapshot_of(user_folder)
    done = subprocess.run(
        [*PROGRAM, "marks", str(run), "--add", "--corpus", "web", "--document", "4"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
    )
    assert "The mark was not saved" in done.stderr
    assert snapshot_of(user_folder) == before


def test_what_a_killed_writer_left_is_passed_over(run, user_folder):
    add(run, "--iteration 1")
    (file,) = files_in(user_folder)
    file.with_name("0123456789.json.node.77.ab12cd34.tmp").write_text('{"format": "batchl')
    assert cli("marks", run, "--json").json["problems"] == []


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[:40], "not valid JSON"),
        (lambda text: "", "not valid JSON"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer batchlens"),
        (lambda text: text.replace('"iteration": 1', '"iteration": "1"'), "`iteration`"),
    ],
)
def test_a_damaged_or_newer_file_is_reported_and_left_alone(run, user_folder, spoil, cause):
    add(run, "--iteration 1")
    (file,) = files_in(user_folder)
    spoiled = spoil(file.read_text())
    file.write_text(spoiled)
    add(run, "--iteration 2")
    listed = cli("marks", run, "--json")
    assert listed.status == 2
    assert cause in listed.err
    assert [mark["iteration"] for mark in listed.json["marks"]] == [2]
    assert cause in refusal("marks", run, "--remove", file.stem)
    assert file.read_text() == spoiled


def test_the_digest_is_the_documented_one(run, user_folder):
    add(run, "--sample 20")
    stored = json.loads(files_in(user_folder)[0].read_text())
    assert stored["digest"] == digest(windows(run, "--sample 20"))[:16]


def test_version_1_is_still_read(run, user_folder):
    add(run, "--iteration 1")
    (file,) = files_in(user_folder)
    file.unlink()
    shutil.copytree(VERSION_1, file.parent, dirs_exist_ok=True)
    found = [(m["kind"], m["iteration"], m["sample"], m["note"], m["status"]) for m in marks(run)]
    assert found == [
        ("iteration", 7, None, "the loss jumps", "same"),
        ("window", 3, 20, 'naïve "text"', "same"),
        ("document", None, None, "", "same"),
    ]


def test_find_takes_a_documents_corpus(run):
    hits = cli("find", run, "--document 3 --corpus code --json").json["hits"]
    assert [(hit["corpus"], hit["document"]) for hit in hits] == [("corpora/code", 3)]
    assert "no corpus books" in refusal("find", run, "--document 3 --corpus books")


def test_suspects_are_marked_with_the_junk_beside_them_and_only_once(here):
    documents = random_documents(0, 6000, longest=60)
    write_corpus("web", documents)
    named = (
        "--trainer megatron --trainer-version 0.16 --data-path web --split 1,0,0 --seq-length 128 "
        "--global-batch-size 8 --train-iters 150 --eval-iters 0"
    )
    junk = set()
    for window in dump(named, "--iteration 40")[:4]:
        longest = sorted(window["documents"], key=lambda span: -span["length"])
        junk.update(span["document"] for span in longest if span["length"] > 15)
    for number in junk:
        documents[number][:-1] = [7] * (len(documents[number]) - 1)
    write_corpus("web", documents)
    add(named, "--suspects --range 38 42")
    first = marks(named)
    add(named, "--suspects --range 38 42")
    assert {mark["document"] for mark in first} == junk
    assert marks(named) == first


def test_corpora_of_one_name_are_told_apart(here):
    for folder in ("books", "news"):
        Path(folder).mkdir()
        write_corpus(f"{folder}/train", random_documents(0, 60))
    log = append(job(data_path=["1", "books/train", "1", "news/train"]), lines(1, 20))
    assert "document 7 of news." in cli("marks", log, "--add --corpus news --document 7").out
    assert "news 7" in cli("marks", log).out
    assert "document 7 of news`" in cli("marks", log, "--markdown").out
