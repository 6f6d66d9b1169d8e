import copy
import os
import re
import shlex
import shutil
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import reference
from batchlens import open_run
from batchlens.analysis.verify import duplicates, token_scan, verify
from batchlens.common.ranks import Ranks
from batchlens.findings.codes import CODES
from support import CORPORA, DATA, case, cli, random_documents, refusal, write_corpus

pytestmark = pytest.mark.usefixtures("here")
SOUND = random_documents(0, 200)
RUN = "--trainer bigscience --seq-length 16 --global-batch-size 4 --split 1"
OVERRUN = (
    "--trainer megatron --split 1 --seq-length 4 --global-batch-size 1 "
    "--mid-level-dataset-surplus -0.5"
)
BOS = 1001
GUESSING = "--per-dataset-sequences-path counts.json"


def findings(*parts):
    outcome = cli("verify --json", *parts)
    assert outcome.status == (not outcome.json["ok"])
    return {finding["code"]: finding for finding in outcome.json["findings"]}


def changed(number, change):
    return write_corpus("a", [change(d) if n == number else d for n, d in enumerate(SOUND)])


def with_bos(seventh):
    return write_corpus("a", [seventh(d) if n == 7 else [BOS, *d] for n, d in enumerate(SOUND)])


def overwritten(offset, content):
    with open(f"{write_corpus('a', SOUND)}.idx", "r+b") as file:
        file.seek(offset)
        file.write(content)
    return "a"


def cut_bin():
    os.truncate(f"{write_corpus('a', SOUND)}.bin", 100)
    return "a"


def lost_shard():
    shutil.copytree(CORPORA / "sharded", "s", ignore=shutil.ignore_patterns("*00002-of*"))
    return "s/document"


def other_split():
    return [
        DATA / "trainer-caches/bigscience-one-epoch",
        *case("bigscience-one-epoch")["args"],
        "--split",
        "80,15,5",
    ]


def windows_of(length):
    return write_corpus(
        "a", np.random.RandomState(0).randint(0, 99, (9, length)).tolist(), table=[0]
    )


FAULTS = {
    "bad-header": lambda: overwritten(17, b"\x09"),
    "size-mismatch": cut_bin,
    "missing-shard": lost_shard,
    "missing-corpus": lambda: f"{RUN} --train-iters 9 --data-path 1 corpora/web 1 gone",
    "bad-offsets": lambda: overwritten(34 + 4 * 200 + 8 * 7, b"\1"),
    "bad-lengths": lambda: overwritten(34, struct.pack("<i", -5)),
    "bad-document-index": lambda: write_corpus("a", SOUND, table=[0, 9, 5, 200]),
    "id-out-of-range": lambda: [changed(7, lambda d: [1000, *d]), "--vocab-size", 1000],
    "missing-eod": lambda: changed(7, lambda d: d[:-1]),
    "window-length": lambda: [windows_of(2050), "--seq-length", 2048],
    "stale-index-map": other_split,
    "log-mismatch": lambda: [DATA / "logs/bigscience-rampup.log", "--train-samples", 1250],
    "blend-overrun": lambda: (
        f"{OVERRUN} --train-iters 2500 --data-path 1 {write_corpus('a', SOUND)} 0.1 corpora/web"
    ),
    "stream-overrun": lambda: (
        "corpora/wiki --trainer neox --trainer-version 1.0 --split 1 --seq-length 23 "
        "--global-batch-size 12 --train-iters 12"
    ),
    "trainer-stops": lambda: (
        "corpora/wiki --trainer megatron --seq-length 8 --train-iters 5 --global-batch-size 1"
    ),
    "unchecked-settings": lambda: "corpora/web --trainer megatron --split 8,1,1 --train-iters 5",
    "doubled-eod": lambda: changed(7, lambda d: [*d, 0]),
    "inner-eod": lambda: changed(7, lambda d: [5, 0, *d]),
    "empty-document": lambda: changed(7, lambda d: []),
    "missing-bos": lambda: with_bos(lambda d: d),
    "doubled-bos": lambda: with_bos(lambda d: [BOS, BOS, *d]),
    "duplicate-documents": lambda: changed(7, lambda _: max(SOUND, key=len)),
    "duplicate-corpus": lambda: (
        f"{RUN} --train-iters 9 --data-path 1 corpora/web 1 {DATA}/corpora/web"
    ),
    "dtype-mismatch": lambda: f"{write_corpus('a', SOUND, 'int32')} {GUESSING} --vocab-size 65536",
    "narrow-dtype": lambda: [write_corpus("a", SOUND), "--vocab-size", 100_000],
    "many-epochs": lambda: f"{write_corpus('a', SOUND)} {RUN} --train-iters 330",
    "train-valid-overlap": lambda: (
        "--seq-length 16 --global-batch-size 4 --train-iters 9 --train-weighted-split-paths 't: "
        "1 0:0.6 corpora/web' --valid-weighted-split-paths 'v: 1 0.5:1 corpora/web'"
    ),
    "no-document-index": lambda: write_corpus("a", SOUND, table=[0]),
    "odd-window-length": lambda: windows_of(2050),
}


# By test_no_harm, test_checkpoints and test_olmo.
PLANTED_ELSEWHERE = {"unreadable", "checkpoint-mismatch"}
PLANTED_ELSEWHERE |= {"other-files", "order-mismatch", "array-header"}


@pytest.mark.parametrize("code", [code for code in CODES if code not in PLANTED_ELSEWHERE])
def test_a_planted_fault_is_the_one_finding(code):
    assert list(findings(FAULTS[code]())) == [code]


@pytest.mark.parametrize(
    "sound",
    [
        *(
            f"corpora/{name}"
            for name in (
                "web",
                "wide",
                "sentences",
                "legacy-lazy",
                "wiki-labels",
                "windows",
                "sharded/document",
            )
        ),
        "corpora/sentences --eod-id 0 --vocab-size 65536",
        "corpora/windows --seq-length 2048 --eod-id 0",
        f"corpora/web {RUN} --train-iters 1500",
        [DATA / "logs/bigscience-rampup.log"],
        [DATA / "trainer-caches/bigscience-one-epoch", *case("bigscience-one-epoch")["args"]],
        case("megatron-core-blend-three")["args"],
    ],
)
def test_sound_data_is_met_with_silence(sound):
    assert findings(sound) == {}


@pytest.mark.parametrize("block", [7, 64, 2**22])
def test_counts_do_not_depend_on_where_blocks_end(block, monkeypatch):
    monkeypatch.setattr(token_scan, "_BLOCK", block)
    documents = [list(d) for d in SOUND]
    for n in range(0, 200, 10):
        documents[n].pop(), documents[n + 1].append(0), documents[n + 2].insert(0, 0)
    halves = [half for d in documents for half in (d[:1], [], d[1:])]
    found = findings(write_corpus("a", halves, table=range(0, 601, 3)), "--eod-id 0")
    for code in ("missing-eod", "doubled-eod", "inner-eod"):
        assert found[code]["count"] == 20


def test_a_sample_says_what_it_covered(monkeypatch):
    monkeypatch.setattr(token_scan, "_SAMPLE_TOKENS", 100)
    monkeypatch.setattr(token_scan, "_SAMPLE_PLACES", 10)
    write_corpus("a", SOUND[:100] + [d[:-1] for d in SOUND[100:]])
    assert cli("verify a --json").json["corpora"][0]["tokens_read"] == 1000
    assert "missing-eod" in findings("a")
    assert (
        "documents 100 to 199, as after merging" in findings("a --full")["missing-eod"]["message"]
    )


@pytest.mark.parametrize(
    ("documents", "flags", "remark"),
    [
        (
            [[*d[:-1], 17, 5, 17] if n % 7 else d[:-1] for n, d in enumerate(SOUND)],
            "",
            "no id ends",
        ),
        ([[1, *d[:-1]] for d in SOUND], "--eod-id 0", "BOS"),
        ([[7] * 17] * 9, "--trainer preshuffled --eod-id 0", "no EOD (id 0) occurs"),
    ],
)
def test_ways_of_lacking_an_eod(documents, flags, remark):
    assert remark in findings(write_corpus("a", documents), flags)["missing-eod"]["message"]


def test_another_id_than_the_eod_ends_the_documents():
    message = findings(write_corpus("a", SOUND), "--eod-id 1000")["missing-eod"]["message"]
    assert "id 0 ends them" in message


def test_the_corpora_of_a_run_must_share_their_eod():
    write_corpus("a", SOUND), write_corpus("b", [[*d[:-1], 1000] for d in SOUND[:99]])
    assert findings(RUN, "--train-iters 9 --data-path 1 a 1 b")["missing-eod"]["corpus"] == "b"
    assert findings("a b") == {}


def test_nothing_to_check_is_not_a_pass_in_silence():
    assert "empty-document" in findings(write_corpus("a", []))
    assert "nope.json" in refusal("verify corpora/web --tokenizer nope.json")
    Path("run.sh").write_text("python t.py --seed 1 --data-path $(cat blend)")
    assert "blend cannot be read" in refusal("verify run.sh --trainer megatron")


def test_offsets_that_overflowed():
    pointers = 2 * np.cumsum([0, *map(len, SOUND[:-1])]) - 2**32 * (np.arange(200) >= 150)
    found = findings(write_corpus("a", SOUND, pointers=pointers))["bad-offsets"]
    assert (found["count"], found["documents"][0]) == (50, 150)
    assert "overflowed" in found["message"]


def test_absurd_counts_and_lfs_pointers_are_findings():
    assert list(findings(overwritten(18, struct.pack("<Q", 2**62)))) == ["size-mismatch"]
    write_corpus("a", SOUND)
    Path("a.bin").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    assert "Git LFS" in findings("a")["size-mismatch"]["message"]


def test_the_iteration_at_which_a_blend_crashes():
    """Before Core 0.7 nothing checks, and skips can push a run into the blend's tail."""
    write_corpus("small", [[1] * 4] * 25 + [[0]]), write_corpus("large", [[1] * 4] * 900 + [[0]])
    flags = (
        "--data-path 1 small 1 large --split 1 --seq-length 4 --train-iters 40 "
        "--micro-batch-size 1 --skip-train-iteration-range 1-30"
    )
    crash = reference.blend_choices([0.5, 0.5], 99).index((0, 25))
    assert findings(flags)["blend-overrun"]["iteration"] == crash - 30 + 1


@pytest.mark.parametrize("block", [7, 64, 2**22])
@pytest.mark.parametrize("in_sentences", [False, True])
def test_copies_and_bos_faults_agree_with_brute_force(block, in_sentences, monkeypatch):
    monkeypatch.setattr(token_scan, "_BLOCK", block)
    monkeypatch.setattr(token_scan, "_PIECE", 16)
    monkeypatch.setattr(token_scan, "_SKETCH_BYTES_IN_MEMORY", 100)
    monkeypatch.setattr(duplicates, "_SKETCHES_AT_ONCE", 16)
    monkeypatch.setattr(duplicates, "_HEAD_TOKENS", 10)
    random = np.random.RandomState(block)
    documents = [
        [BOS] * random.choice([0, 1, 1, 1, 2]) + SOUND[n] for n in random.randint(0, 99, 300)
    ]
    for document in documents[::3]:  # Nearly copies, which a sketch may not tell from copies.
        document[-2] = int(random.randint(1, 999))
    step = 3 if in_sentences else 1
    stored = [part for d in documents for part in ((d[:1], [], d[1:]) if in_sentences else (d,))]
    found = findings(write_corpus("a", stored, table=range(0, len(stored) + 1, step)))
    expected = {
        "duplicate-documents": [
            n for n, d in enumerate(documents) if len(d) >= 8 and d in documents[:n]
        ],
        "missing-bos": [n for n, d in enumerate(documents) if d[0] != BOS],
        "doubled-bos": [n for n, d in enumerate(documents) if d[:2] == [BOS, BOS]],
    }
    for code, numbers in expected.items():
        assert found[code]["count"] == len(numbers)
        assert found[code]["documents"] == [n * step for n in numbers[:5]]


def test_copies_in_a_sample_are_said_to_be_of_a_sample(monkeypatch):
    monkeypatch.setattr(token_scan, "_SAMPLE_TOKENS", 100)
    monkeypatch.setattr(token_scan, "_SAMPLE_PLACES", 10)
    write_corpus("a", [max(SOUND, key=len)] * 200)
    assert "within a sample" in findings("a")["duplicate-documents"]["message"]
    assert findings("a --full")["duplicate-documents"]["count"] == 199


def test_a_common_first_word_is_no_bos():
    write_corpus("a", [[5, *d[:-1], 5, 9, 0] if n % 4 else d for n, d in enumerate(SOUND)])
    assert findings("a") == {}


def test_a_first_word_that_is_rare_inside_is_no_bos_if_its_id_is_ordinary():
    documents = [[2000, *d] if n % 4 else d for n, d in enumerate(SOUND)]
    documents[1].insert(2, 2000)
    write_corpus("a", documents)
    assert findings("a") == {}


def test_two_ranges_of_one_corpus():
    flags = "--seq-length 16 --global-batch-size 4 --train-iters 9 --train-weighted-split-paths"
    assert findings(flags, "'t: 1 0:0.5 corpora/web, 2 0.5:1 corpora/web'") == {}
    # With equal weights their cached maps share a name, so the first range is read twice.
    assert "duplicate-corpus" in findings(flags, "'t: 1 0:0.5 corpora/web, 1 0.5:1 corpora/web'")


@pytest.mark.parametrize(
    ("dtype", "ids", "wrong"),
    [
        ("uint16", 65536, False),
        ("uint16", 65537, True),
        ("int32", 65537, False),
        ("int64", 65537, True),
    ],
)
def test_the_guessed_dtype(dtype, ids, wrong):
    found = findings(write_corpus("a", SOUND, dtype), GUESSING, "--vocab-size", ids)
    assert ("dtype-mismatch" in found) == wrong


CORE = (
    "--trainer megatron --split 1 --seq-length 16 --global-batch-size 2 --train-iters 9 "
    "--eval-iters 0 --eval-interval 9"
)


def test_only_megatron_core_stops_at_a_table_of_one_zero():
    write_corpus("a", SOUND, table=[0])
    assert list(findings("a", CORE)) == ["bad-document-index"]
    assert list(findings("a", RUN, "--train-iters 9")) == ["no-document-index"]


@pytest.mark.parametrize(
    "damage",
    [
        FAULTS["bad-offsets"],
        FAULTS["bad-document-index"],
        FAULTS["no-document-index"],
        lambda: write_corpus("a", [[n + 1, 7, 0] for n in range(200)], table=[0]),
    ],
)
def test_a_recommended_repair_works(damage):
    (finding,) = findings(damage(), CORE).values()
    assert cli(shlex.split(finding["message"].partition("batchlens ")[2])).status == 0
    assert findings("NEW", CORE) == {}


def test_repair_is_not_recommended_for_swapped_lengths():
    lengths = [len(d) for d in SOUND]
    overwritten(34, struct.pack("<200i", *reversed(lengths)))
    assert "batchlens repair" not in findings("a")["bad-offsets"]["message"]


def restarted(**changes):
    """Write the logs of two jobs, of which the second resumes after iteration 30."""
    log = (DATA / "logs/bigscience-rampup.log").read_text()
    head, lines = log[: log.index("> setting random")], re.findall(r"(?m)^ iteration .*\n", log)
    Path("1.log").write_text(head + "".join(lines[:30]))
    for setting, value in changes.items():
        head = re.sub(rf"(?m)^(  {setting} \.+) .*", rf"\1 {value}", head)
    resumed = "  successfully loaded checkpoint from ckpt at iteration 30\n"
    Path("2.log").write_text(head + resumed + "".join(lines[30:]))
    return "1.log 2.log"


def test_a_corpus_that_a_restart_added_is_checked():
    changed(7, lambda d: d[:-1])
    found = findings(restarted(data_path="['1', 'a', '1', 'a']"))
    assert found["missing-eod"]["corpus"] == "a"
    assert found["duplicate-corpus"]["corpus"] == "a"


def test_epochs_are_counted_over_the_whole_run():
    write_corpus("a", SOUND)
    flags = "--data-path a --split 1"
    whole = findings(restarted(), flags)["many-epochs"]
    assert findings(restarted(seed=7), flags)["many-epochs"] == whole


def test_ranks_find_copies_of_each_others_documents(monkeypatch):
    monkeypatch.setattr(token_scan, "_BLOCK", 500)
    write_corpus("a", SOUND + SOUND)
    barrier, values = threading.Barrier(2, timeout=20), [None, None]

    class OnThreads(Ranks):
        def __init__(self, rank):
            self.rank, self.size = rank, 2

        def _exchange(self, value):
            values[self.rank] = value
            barrier.wait()
            gathered = copy.deepcopy(values)
            barrier.wait()
            return gathered

    with ThreadPoolExecutor(2) as pool:
        report, _ = pool.map(lambda rank: verify(open_run("a"), ranks=OnThreads(rank)), (0, 1))
    assert [finding.count for finding in report.findings] == [sum(len(d) >= 8 for d in SOUND)]
