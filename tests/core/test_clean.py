import os
import re
import shlex
from pathlib import Path

import pytest

from support import cli, dump, random_documents, read_corpus, refusal, snapshot_of, write_corpus
from written_logs import append, job, lines

EOD, BOS = 0, 1


def labelled(count, before=()):
    """Every token of document n is n + 20, so that a token tells where it came from."""
    lengths = map(len, random_documents(1, count))
    return [[*before, *[n + 20] * length, EOD] for n, length in enumerate(lengths)]


def donors(tokens):
    return {token - 20 for token in tokens if token not in (EOD, BOS)}


def clean(*parts):
    outcome = cli("clean", *parts, "--output-prefix new")
    assert outcome.status == 0, outcome.err
    return outcome


@pytest.fixture
def documents(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    documents = labelled(100)
    write_corpus("web", documents)
    return documents


@pytest.mark.parametrize("dtype", ["uint16", "int32"])
@pytest.mark.parametrize("junk", [[0], [99], [3, 4, 50], list(range(1, 100))])
def test_the_result_is_the_corpus_that_never_had_them(documents, dtype, junk):
    write_corpus("web", documents, dtype)
    write_corpus("expected", [tokens for n, tokens in enumerate(documents) if n not in junk], dtype)
    said = clean("web --document", junk).out
    assert Path("new.bin").read_bytes() == Path("expected.bin").read_bytes()
    assert Path("new.idx").read_bytes() == Path("expected.idx").read_bytes()
    assert "changes every later batch" in said


def test_sentences_keep_their_documents(documents):
    write_corpus("web", documents[:6], table=[0, 2, 3, 6])
    write_corpus("expected", [documents[n] for n in (0, 1, 4, 5)], table=[0, 2, 4])
    clean("web --document 2 3")
    assert Path("new.idx").read_bytes() == Path("expected.idx").read_bytes()
    assert "all of 3 to 5" in refusal("clean web --document 5 --output-prefix other")


def test_shards_become_one_file(here):
    rows = [record["tokens"] for record in dump("corpora/sharded/document --document-range 0 24")]
    clean("corpora/sharded/document --document 7")
    assert read_corpus("new") == rows[:7] + rows[8:]


@pytest.mark.parametrize("before", [(), (BOS,)])
def test_keeping_the_order_changes_only_the_text_of_the_junk(documents, before):
    documents, junk = labelled(100, before), [0, 40, 41, 99]
    write_corpus("web", documents)
    original = snapshot_of(".")
    clean("web --keep-order --document", junk)
    new = read_corpus("new")
    assert Path("new.idx").read_bytes() == Path("web.idx").read_bytes()
    assert [n for n in range(100) if new[n] != documents[n]] == junk
    for n in junk:
        assert [t for t in new[n] if t in (EOD, BOS)] == [*before, EOD]
        assert new[n][-1] == EOD
        assert not donors(new[n]) & set(junk)
    assert original.items() <= snapshot_of(".").items()


@pytest.mark.parametrize("named", ["--split 8,1,1", "train.log"])
def test_the_text_comes_from_the_same_split(documents, named):
    append(job(data_path=["web"]), lines(1, 5))
    splits = [range(80), range(80, 90), range(90, 100)]
    junk = [*range(10, 80), 80, 89, 90, 99]
    clean("web", named, "--keep-order --document", junk)
    new = read_corpus("new")
    for split in splits:
        assert set().union(*(donors(new[n]) for n in split)) <= set(split) - set(junk)


def test_with_no_split_known_no_later_document_gives_text(documents):
    outcome = clean("web --keep-order --document 78 79")
    assert max(donors(read_corpus("new")[78] + read_corpus("new")[79])) < 78
    assert "split is not known" in outcome.err


def test_a_copy_of_the_junk_does_not_take_its_place(documents):
    write_corpus("web", [documents[0], *[[5, 6] * 45 + [EOD]] * 50])
    clean("web --split 1,0,0 --keep-order --document 7")
    assert read_corpus("new")[7] == [20] * 90 + [EOD]


def test_junk_that_is_a_run_of_eods_is_replaced_too(documents):
    documents[50] = [EOD] * 30
    write_corpus("web", documents)
    clean("web --eod-id 0 --keep-order --document 50")
    assert EOD not in read_corpus("new")[50][2:-2]


def test_a_job_that_resumes_with_the_printed_flag_reads_the_same_without_the_junk(documents):
    write_corpus("web2", labelled(50))
    log = append(
        job(data_path=["0.5", "web", "0.5", "web2"], train_iters=40, split="1,0,0"),
        lines(1, 12, None, 40),
    )
    said = clean(log, "--corpus web --keep-order --document 5 6").out
    flag = re.search(r"--data-path .*", said)[0]
    assert shlex.split(flag) == ["--data-path", "0.5", os.path.abspath("new"), "0.5", "web2"]
    old = dump(log, "--range 1 40")
    touched = [
        any(span["corpus"] == "web" and span["document"] in (5, 6) for span in window["documents"])
        for window in old
    ]
    for change in (flag, re.search(r"--path-map .*", said)[0]):
        new = dump(log, change, "--range 1 40")
        assert [a["tokens"] != b["tokens"] for a, b in zip(old, new, strict=True)] == touched
    spared = sorted({w["iteration"] for w, hit in zip(old, touched, strict=True) if hit})
    to_come = ", ".join(str(iteration) for iteration in spared if iteration > 12)
    assert re.search(rf"After iteration 12, this spares \d+ iterations: {to_come}\n", said)


def test_the_flag_to_resume_with_keeps_a_corpus_that_was_cleaned_before(documents):
    write_corpus("web2", labelled(50))
    log = append(
        job(data_path=["0.5", "web", "0.5", "web2"], train_iters=40, split="1,0,0"),
        lines(1, 12, None, 40),
    )
    first = cli("clean web2", log, "--keep-order --document 7 --output-prefix first").out
    path_map = re.search(r"--path-map .*", first)[0]
    said = clean(log, path_map, "--corpus web --keep-order --document 5").out
    paths = shlex.split(re.search(r"--data-path .*", said)[0])[2::2]
    assert paths == [os.path.abspath("new"), os.path.abspath("first")]


def resumed_on(prefix):
    """Return the log of a run whose second job reads another corpus, and has a spike."""
    settings = {"train_iters": 60, "split": "1,0,0"}
    return append(
        job(data_path=["web"], **settings),
        lines(1, 40, None, 60),
        job(40, data_path=[prefix], **settings),
        lines(41, 60, {45: 9}, 60),
    )


def test_resuming_on_the_cleaned_corpus_is_no_change_of_mixture(documents):
    clean("web --keep-order --document 5")
    causes = cli("triage --json", resumed_on("new")).json["causes"]
    assert "mixture" not in [cause["kind"] for cause in causes]


def test_resuming_on_the_cleaned_corpus_is_not_called_another_order(documents):
    clean("web --keep-order --document 5")
    (warning,) = cli("info --json", resumed_on("new")).json["warnings"]
    assert warning.startswith("From iteration 41 on the run read new in place of web")


def test_after_resuming_on_the_cleaned_corpus_nothing_says_that_the_order_changed(documents):
    clean("web --keep-order --document 5")
    log = resumed_on("new")
    assert "order changed" not in cli("stats", log).out
    (remark,) = cli("info --json --job 2", log).json["remarks"]
    assert remark.startswith("From iteration 41 on the run read new in place of web")


def test_resuming_on_a_corpus_of_another_size_changes_the_mixture(documents):
    clean("web --document 5")
    causes = cli("triage --json", resumed_on("new")).json["causes"]
    assert "mixture" in [cause["kind"] for cause in causes]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--document 1 --output-prefix web --force", "one of the inputs"),
        ("--document 1 --output-prefix link --force", "one of the inputs"),
        ("--document 1 --output-prefix code", "exists"),
        ("train.log --document 1 --output-prefix code --force", "one of the inputs"),
        ("--document 100 --output-prefix new", "documents 0 to 99"),
        ("--documents all --output-prefix new", "nothing would be left"),
        ("--documents all --output-prefix new --keep-order", "held out"),
        ("--documents all --output-prefix new --keep-order --split 9,1", "no other text"),
        ("train.log --document 1 --output-prefix new --keep-order", "does not read web"),
        ("code --document 1 --output-prefix new", "only one corpus"),
        ("--document 1,2 --output-prefix new", "spaces between"),
        ("--document 1", "--output-prefix"),
    ],
)
def test_a_refusal_changes_nothing(documents, words, cause):
    write_corpus("code", documents)
    append(job(data_path=["code"]), lines(1, 5))
    Path("link.bin").symlink_to("web.bin")
    Path("all").write_text("\n".join(map(str, range(100))))
    before = snapshot_of(".")
    assert cause in refusal("clean web", words)
    assert snapshot_of(".") == before


@pytest.mark.parametrize("how", ["", "--keep-order"])
def test_a_damaged_corpus_is_refused(documents, how):
    write_corpus("web", documents, pointers=[0] * 100)
    assert "batchlens repair" in refusal("clean web --document 9 --output-prefix new", how)


@pytest.mark.parametrize("how", ["", "--keep-order"])
def test_a_copy_that_went_wrong_is_not_kept(documents, monkeypatch, how):
    def write_zeros(source, target, count, source_offset, target_offset):
        is_data = os.fstat(source).st_ino == os.stat("web.bin").st_ino
        content = bytes(count) if is_data else os.pread(source, count, source_offset)
        return os.pwrite(target, content, target_offset)

    monkeypatch.setattr(os, "copy_file_range", write_zeros)
    assert "did not read back" in refusal("clean web --document 9 --output-prefix new", how)
    assert sorted(os.listdir()) == ["web.bin", "web.idx"]
