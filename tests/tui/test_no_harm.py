"""No file is harmed, and no failure is hidden."""

import builtins
import os
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from batchlens import DataError, open_corpus
from support import (
    PROGRAM,
    cli,
    random_documents,
    refusal,
    snapshot_of,
    words_of,
    write_corpus,
)

pytestmark = pytest.mark.usefixtures("here")
RUN = "--trainer megatron --split 8,1,1 --seq-length 8 --global-batch-size 2 --train-iters 9"


def shell(line):
    command = line.replace("batchlens", " ".join(PROGRAM))
    return subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True)


def assert_spared(*parts):
    before = snapshot_of(".")
    message = refusal("dump --sample 0", *parts)
    assert snapshot_of(".") == before
    return message


@pytest.mark.parametrize("output", ["a.bin", "store/blob", "hard"])
def test_the_corpus_being_read_is_spared_under_any_name(output):
    write_corpus("a", random_documents(0, 50))
    Path("store").mkdir()
    Path("a.bin").rename("store/blob")
    Path("a.bin").symlink_to("store/blob")
    os.link("store/blob", "hard")
    assert "one of the inputs" in assert_spared("a --force --format text --output-file", output)


def test_what_a_script_includes_is_spared():
    Path("flags.sh").write_text(f"FLAGS='--data-path corpora/web {RUN}'\n")
    Path("run.sh").write_text("#!/bin/bash\nsource flags.sh\npython pretrain_gpt.py $FLAGS\n")
    assert_spared("run.sh --force --output-file flags.sh")
    Path("a.yml").write_text(
        "data_path: corpora/web\nseq_length: 8\ntrain_iters: 9\ntrain_batch_size: 2"
    )
    Path("neox.sh").write_text("#!/bin/bash\npython deepy.py train.py a.yml\n")
    assert_spared("neox.sh --force --output-file a.yml")


def test_the_tokenizer_in_a_folder_is_spared(demo):
    Path("t").mkdir()
    shutil.copy(demo.parent / "tokenizer.json", "t")
    assert_spared("corpora/web --tokenizer t --force --output-file t/tokenizer.json")


def test_the_runs_validation_corpus_is_spared():
    write_corpus("held", random_documents(0, 50))
    lists = "--train-data-path corpora/web --valid-data-path held"
    assert_spared(
        RUN.replace("--split 8,1,1", lists), "--format indexed --force --output-file held"
    )


@pytest.mark.parametrize("content", ['{"text": "raw"}', '{"sample": 0}', "=== sample 0", "\n"])
def test_any_file_with_content_needs_force(content):
    Path("x.jsonl").write_text(content)
    assert "give --force" in assert_spared("corpora/web --output-file x.jsonl")
    assert cli("dump corpora/web --sample 3 --force --output-file x.jsonl").status == 0
    assert Path("x.jsonl").read_text().startswith('{"sample": 3')


def test_an_empty_file_needs_no_force():
    Path("x").touch()
    assert cli("dump corpora/web --sample 0 --output-file x").status == 0


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o664])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("dump corpora/web --sample 0 --output-file x", "x"),
        ("merge corpora/web --output-prefix x", "x.idx"),
    ],
)
def test_a_replaced_file_keeps_its_mode(command, name, mode):
    Path(name).write_text("old")
    Path(name).chmod(mode)
    assert cli(command, "--force").status == 0
    assert Path(name).stat().st_mode & 0o777 == mode


@pytest.mark.parametrize(
    "command",
    [
        "merge corpora/web --output-prefix a",
        "repair corpora/web --output-prefix a",
        "cache clear",
        "demo d",
    ],
)
@pytest.mark.parametrize("flag", ["--dry-run", "-n", "--seed 1"])
def test_a_command_that_reads_no_run_refuses_an_unknown_flag(command, flag):
    assert flag.split()[0] in refusal(command, flag)
    assert os.listdir() == ["corpora"]


def test_clearing_the_cache_leaves_foreign_files(cache):
    folder = cache / "orders" / ("a" * 32)
    folder.mkdir(parents=True)
    for name in ("about.json", "thesis.tex"):
        (folder / name).write_text("{}")
    assert cli("cache clear").status == 0
    assert os.listdir(folder) == ["thesis.tex"]


def test_a_checks_status_outlives_its_pipe():
    write_corpus("broken", random_documents(0, 50), table=[0, 9, 3, 50])
    for check in (
        "verify broken",
        "verify broken --json",
        f"compare corpora/web {RUN} --to --seed 1",
    ):
        assert shell(f"batchlens {check} 2>&1 | true").returncode == 1
    assert shell("batchlens dump corpora/web | true").returncode == 0


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_an_output_that_takes_nothing_is_one_message(redirection):
    for command in ("info", "dump --sample 0"):
        done = shell(f"batchlens {command} corpora/web {redirection}")
        assert done.returncode == 2
        assert done.stderr.count("\n") == 1, done.stderr


@pytest.fixture
def locked(monkeypatch):
    """Whatever lies in a folder named `locked` is out of reach, even for root."""

    def guard(module, name, inside):
        real = getattr(module, name)

        def guarded(path=".", *others, **options):
            parts = () if isinstance(path, int) else Path(path).parts
            if "locked" in (parts[:-1] if inside else parts):
                raise PermissionError(13, "Permission denied", str(path))
            return real(path, *others, **options)

        monkeypatch.setattr(module, name, guarded)

    write_corpus("data/locked/b", random_documents(0, 50))
    write_corpus("data/a", random_documents(0, 50))
    guard(os, "scandir", inside=False)
    guard(os, "listdir", inside=False)
    guard(os, "stat", inside=True)
    guard(builtins, "open", inside=True)


def test_an_unreadable_folder_is_not_taken_for_absent(locked):
    for source in (
        "data",
        f"{RUN} --data-path data/locked/b",
        f"data/a {RUN} --data-cache-path data/locked",
    ):
        outcome = cli("verify --json", source)
        assert outcome.status == 1, outcome.err
        findings = outcome.json["findings"]
        assert "unreadable" in [finding["code"] for finding in findings], source
    assert (
        "Permission denied" in cli("dump data/a --sample 0 --data-cache-path data/locked", RUN).err
    )
    assert "Permission denied" in refusal("info data/locked/b")


def test_a_corpus_rewritten_in_place_says_so():
    corpus = open_corpus(write_corpus("a", [[1, 2, 0], [3, 0]]))
    os.link("a.bin", "another name")
    assert corpus[1].tolist() == [3, 0]
    np.array([3, 0, 1, 2, 0], "uint16").tofile("a.bin")
    os.utime("a.bin", (1, 1))  # The clock may not have ticked.
    with pytest.raises(DataError, match="changed while it was open"):
        corpus[1]


def test_the_kernels_run_where_their_machine_code_cannot_be_kept(here):
    environment = os.environ | {
        "BATCHLENS_KERNELS": "always",
        "NUMBA_CACHE_DIR": str(here / "full"),
    }
    done = subprocess.run(
        [*PROGRAM, *words_of("dump corpora/web --sample 0", RUN)],
        env=environment,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
    )
    assert done.stdout == cli("dump corpora/web --sample 0", RUN).out, done.stderr


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("triage corpora/web --sample 3", "one length"),
        ("triage corpora/gaps --sample 40", "one length"),
        ("dump corpora/web --sample 0 --output-file ~nosuch/x", "does not exist"),
        (
            "convert --trainer bigscience --sample 0 --global-batch-size 4000001 "
            "--rampup-batch-size 1 1 100M",
            "over the limit",
        ),
    ],
)
def test_bad_input_names_its_cause(command, cause):
    assert cause in refusal(command)
