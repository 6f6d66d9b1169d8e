import os
import pty
import re
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from batchlens import open_run
from batchlens_tui.commands import NAMES
from support import (
    CORPORA,
    DATA,
    PROGRAM,
    cli,
    dump,
    read_corpus,
    refusal,
    snapshot_of,
    windows,
    words_of,
    write_corpus,
    write_sparse_corpus,
)

pytestmark = pytest.mark.usefixtures("here")
RUN = "corpora/web --trainer bigscience --seq-length 16 --train-iters 9 --global-batch-size 4"
HOSTILE = "a\x1b]0;pwned\x07\x1b[2J\x9b[/b]é\n"


def test_the_jsonl_record():
    record = dump(RUN, "--sample 9")[0]
    assert list(record) == [
        "sample",
        "iteration",
        "dp_rank",
        "micro_step",
        "tokens",
        "text",
        "documents",
    ]
    assert (record["iteration"], record["text"]) == (3, None)
    assert sum(span["length"] for span in record["documents"]) == 17
    assert dump(RUN, "--sample 99")[0]["iteration"] is None


def test_npy_holds_the_same_windows():
    cli("dump", RUN, "--range 2 4 --output-file out.npy")
    assert np.load("out.npy").tolist() == windows(RUN, "--range 2 4")
    assert np.load("out.npy").dtype == np.uint16
    assert "one length" in refusal("dump corpora/web --document-range 0 5 --output-file ragged.npy")
    assert not list(Path().glob("ragged*"))


def test_sample_idxs_to_texts_command_line(demo):
    flags = words_of(
        "--seed 42 --train-samples 100 --seq-length 16 --data-impl mmap --sample-id-range 5 7",
        ["--data-path", demo.parent / "docs"],
        ["--tokenizer-type", "PretrainedFromHF", "--tokenizer-name-or-path", demo.parent],
    )
    records = dump("--trainer bigscience", flags)
    assert cli("dump --print-text", flags).out == "".join(
        f"{r['sample']} {r['text']}\n" for r in records
    )
    assert cli("dump --print-tokens --all-tokens", flags).out == "".join(
        f"{r['sample']} {r['tokens']}\n" for r in records
    )
    assert cli("dump --print-tokens", flags).out.startswith(
        f"5 {str(records[0]['tokens'][:3])[:-1]}, ..., "
    )


def test_batch_viewers_command_line():
    cli(
        "dump --load_path corpora/sharded/document --start_iteration 1 --end_iteration 99 "
        "--save_path out --global-batch-size 5"
    )
    assert np.load("out/indicies.npy").tolist() == read_corpus(CORPORA / "windows")[5:]


@pytest.mark.parametrize(
    "output", ["a.bin", "a.idx", "link", "run.sh", "a --format indexed --force"]
)
def test_an_output_never_replaces_an_input(output, here):
    write_corpus("a", [[1, 2, 3, 0]] * 9)
    Path("link").symlink_to("a.bin")
    Path("run.sh").write_text(
        "python t.py --data-path a --seq-length 4 --split 1 --train-samples 2"
    )
    before = snapshot_of(here)
    refusal("dump run.sh --trainer megatron --sample 0 --output-file", output)
    assert snapshot_of(here) == before


def test_dump_streams():
    write_sparse_corpus("big", np.full(40_000, 513))

    def peak(count):
        tracemalloc.start()
        cli(f"dump big --trainer preshuffled --sample-id-range 0 {count} --output-file out.npy")
        return (tracemalloc.get_traced_memory()[1], tracemalloc.stop())[0]

    assert peak(2100) * 1.5 > peak(40_000)


def on_a_terminal(*parts, **variables):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*PROGRAM, *words_of(*parts)],
        stdout=theirs,
        env={**os.environ, "LC_ALL": "C.UTF-8", **variables},
    )
    assert process.wait() == 0
    os.close(theirs)
    return os.read(ours, 2**16).decode()


def test_corpus_text_is_raw_in_a_pipe_and_harmless_on_a_terminal(demo):
    by_bytes = {
        content: token for token, content in enumerate(open_run(demo).text.vocabulary.table)
    }
    flags = [
        "dump",
        write_corpus("a", [[by_bytes[bytes([byte])] for byte in HOSTILE.encode()]]),
        "--tokenizer",
        demo.parent,
    ]
    piped = subprocess.run(
        [*PROGRAM, *words_of(flags)], capture_output=True, env={**os.environ, "LC_ALL": "C"}
    )
    assert HOSTILE.encode() in piped.stdout
    assert r"a\x1b]0;pwned\x07\x1b[2J\x9b[/b]é" in on_a_terminal(flags)
    assert on_a_terminal(flags, "--format jsonl").strip().isprintable()
    assert on_a_terminal(flags, LC_ALL="C").isascii()


def test_hostile_paths_stay_text():
    write_corpus(name := HOSTILE.strip().replace("/", ""), [[1, 0]] * 3)
    for outcome in (cli("info", [name]), cli("verify", [name]), cli("info", [f"{name}x"])):
        assert r"\x1b]0;pwned" in outcome.out + outcome.err
        assert "\x1b" not in outcome.out + outcome.err


def test_a_closed_pipe_ends_quietly():
    process = subprocess.Popen(
        [*PROGRAM, *words_of("dump", RUN, "--sample-id-range 0 1500 --format jsonl")],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    process.stdout.read(10)
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (0, b"")


def test_commands_import_neither_textual_nor_numba():
    script = (
        "import sys; from batchlens_tui import cli, commands; [commands.load(n) for n in "
        "commands.NAMES];"
        f"cli.execute({words_of('dump', RUN, '--iteration 1')}); "
        f"sys.exit(bool({{'textual', 'numba', 'torch'}} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_with_no_terminal_the_app_points_to_dump():
    assert "batchlens dump" in refusal(RUN)
    assert "did you mean `batchlens verify`" in refusal("verfy corpora/web")


def test_the_demo_with_no_terminal_prints_and_overwrites_nothing():
    outcome = cli("demo made")
    assert ("Spikes" in outcome.out, "=== sample 0" in outcome.out) == (True, True)
    Path("mine").mkdir()
    Path("mine/train.log").write_text("precious")
    assert "not the demo's" in refusal("demo mine")


@pytest.mark.parametrize("name", ["", *NAMES])
def test_help_is_short_and_has_an_example(name):
    lines = cli(name, "--help").out.splitlines()
    assert "Example:" in lines
    assert len(lines) <= 60
    assert max(map(len, lines)) <= 80


def test_version_and_completion():
    assert cli("--version").out.startswith("batchlens 0.")
    script = (
        cli("completion bash").out
        + '\nCOMP_WORDS=(batchlens dump "$@"); COMP_CWORD=$(($# + 1)); _batchlens; echo '
        '"${COMPREPLY[*]}"'
    )
    for typed, offered in (["--seq"], "--seq-length"), (["--format", "j"], "jsonl"):
        done = subprocess.run(["bash", "-c", script, "-", *typed], capture_output=True, text=True)
        assert done.stdout.strip() == offered


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="no /dev/shm")
def test_a_file_under_dev_is_still_a_file():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        for _ in range(2):
            cli("dump", RUN, "--iteration 1 --output-file", Path(folder, "a.jsonl"))
        assert Path(folder, "a.jsonl").read_text().count("\n") == 4


@pytest.mark.parametrize("typed", ["dump --output x", "triage --topp 3", "verify --ful"])
def test_a_slip_in_a_commands_own_flag_is_refused(typed):
    assert "did you mean" in refusal(typed, RUN)


@pytest.mark.parametrize("ends", ["5 2", "0 999999"])
def test_a_reversed_or_overlong_document_range_is_refused(ends):
    assert "reversed or past the end" in refusal("dump corpora/web --document-range", ends)


def test_info_begins_with_what_a_folder_holds():
    Path("empty").mkdir()
    assert cli("info empty").out.startswith("Found no run and no corpus")
    assert cli("info corpora/web").out.startswith("Found 1 corpus. ")
    assert re.match(r"Found \d+ runs\. ", cli("info", DATA / "runs").out)
