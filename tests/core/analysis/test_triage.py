import random

import numpy as np
import pytest

from support import cli, dump, read_corpus, write_corpus

pytestmark = pytest.mark.usefixtures("here")
WIDTH = 513
JUNK = {
    "repeats": lambda chance, text: [5, 9, 7] * 60,
    "long-repeats": lambda chance, text: text[:45] * 9,
    "few-distinct": lambda chance, text: chance.choices(text[:4], k=300),
    "surprising": lambda chance, text: chance.choices(range(130, 255), k=300),
    "jumbled": lambda chance, text: chance.sample(text, len(text)),
    "eod-storm": lambda chance, text: [token for word in text[:90] for token in (word, 0)],
    "unknown-ids": lambda chance, text: [60_000],
    "invalid-utf8": lambda chance, text: [token for word in text[:30] for token in (word, 188)],
}


@pytest.fixture(scope="module")
def clean(demo):
    """The demo's prose as windows. Its junk is in another corpus."""
    tokens = np.array(
        [token for document in read_corpus(demo.parent / "docs") for token in document]
    )
    return tokens[: len(tokens) // WIDTH * WIDTH].reshape(-1, WIDTH).tolist()


def triage(rows, demo, flags=""):
    write_corpus("w", rows)
    return cli(
        "triage w --trainer preshuffled --global-batch-size 16 --json --sample-id-range 0 "
        f"{len(rows)} {flags} --tokenizer",
        demo.parent,
    ).json


@pytest.mark.parametrize("code", JUNK)
def test_junk_in_part_of_a_window_is_found_and_pointed_at(code, clean, demo):
    rows, junk = [list(row) for row in clean], JUNK[code](random.Random(0), clean[40][:400])
    rows[99][100 : 100 + len(junk)] = junk
    suspects = triage(rows, demo)["suspects"]
    (reason,) = [
        r for s in suspects if s["sample"] == 99 for r in s["reasons"] if r["code"] == code
    ]
    assert reason["span"][0] < 100 + len(junk)
    assert reason["span"][1] > 100
    assert len(suspects) <= 0.02 * len(rows) + 1


@pytest.mark.parametrize(("repeats", "flagged"), [(31, False), (32, True)])
@pytest.mark.parametrize("period", [1, 13])
def test_the_published_rule_to_the_token(period, repeats, flagged, demo):
    rows = np.random.RandomState(0).randint(300, 2000, (50, WIDTH)).tolist()
    rows[7][33 : 33 + period * repeats] = list(range(40, 40 + period)) * repeats
    assert (
        "repeats" in [r["code"] for s in triage(rows, demo)["suspects"] for r in s["reasons"]]
    ) == flagged


def test_copies_and_shared_text(clean, demo):
    rows = [list(row) for row in clean]
    rows[300] = rows[20]
    for n in range(100, 108):
        rows[n][n : n + 350] = clean[5][:350]
    codes = {s["sample"]: [r["code"] for r in s["reasons"]] for s in triage(rows, demo)["suspects"]}
    assert all("duplicate" in codes[n] for n in (20, 300))
    assert all("boilerplate" in codes[n] for n in range(100, 108))


def test_one_document_filling_a_batch():
    documents = np.random.RandomState(0).randint(1, 999, (100, 60)).tolist()
    write_corpus("a", [*documents, np.random.RandomState(1).randint(1, 999, 6000).tolist()])
    answer = cli(
        "triage a --trainer neox --split 1 --seq-length 64 --global-batch-size 64 --train-iters "
        "2 --iteration 1 --json"
    ).json
    found = {(s["document"], s["reasons"][0]["code"]) for s in answer["suspects"]}
    assert found == {(100, "one-document")}


def test_nothing_unusual_is_a_result():
    flags = (
        "triage corpora/web --trainer megatron --seq-length 64 --train-iters 40 "
        "--global-batch-size 8 --range 1 40"
    )
    assert "Nothing unusual in 320 windows" in cli(flags).out
    answer = cli(flags, "--json").json
    assert (answer["suspects"], answer["skip_flag"]) == ([], None)


@pytest.mark.parametrize(("repeats", "ordinary"), [(34, True), (400, False)])
def test_a_few_mild_suspects_are_what_any_range_gives(repeats, ordinary):
    rows = np.random.RandomState(0).randint(1, 999, (400, WIDTH))
    rows[::100, 50 : 50 + repeats] = 5
    write_corpus("w", rows.tolist())
    out = cli("triage w --trainer preshuffled --global-batch-size 16 --range 1 25").out
    assert "4 suspects in 400 windows" in out
    assert out.startswith("Nothing unusual") == ordinary


def test_what_is_usual_for_a_corpus_is_not_suspect(demo):
    rows = np.random.RandomState(0).randint(300, 2000, (100, WIDTH))
    rows[:, 200:260] = 7
    assert triage(rows.tolist(), demo)["suspects"] == []


def test_the_demos_largest_spike_leads_to_its_junk(demo):
    spike = cli("info --json", demo).json["spikes"][0]
    answer = cli("triage --json", demo).json
    assert answer["iteration_range"] == [spike["onset"] - 10, spike["peak"]]
    assert all(spike["onset"] <= s["iteration"] <= spike["peak"] for s in answer["suspects"][:15])


@pytest.mark.parametrize(
    "trainer",
    [
        "bigscience --train-samples 900 --rampup-batch-size 4 4 200",
        "bigscience --train-samples 900 --skip-train-iteration-range 5-7",
        "megatron --trainer-version 0.16 --train-samples 900",
        "megatron --train-samples 900 --iterations-to-skip 3",
    ],
)
def test_the_skip_flag_keeps_the_suspects_from_the_model(trainer):
    documents = np.random.RandomState(0).randint(1, 999, (1200, 70))
    documents[::100, :] = 5
    write_corpus("a", documents.tolist())
    flags = (
        "a --split 1 --seq-length 64 --micro-batch-size 2 --global-batch-size 12 --trainer "
        f"{trainer}"
    )
    answer = cli("triage --json --range 1 50", flags).json
    suspects = {s["sample"] for s in answer["suspects"]}
    seen, seen_before = (
        {r["sample"] for r in dump(flags, skip, "--range 1 50")}
        for skip in (answer["skip_flag"], "")
    )
    assert len(suspects) >= 3
    assert not suspects & seen
    assert not {sample for sample in seen - seen_before if sample < max(seen_before)}


def test_a_varied_corpus_does_not_put_a_threshold_out_of_reach(demo):
    chance = random.Random(0)
    rows = [
        chance.choices(chance.sample(range(300, 2000), chance.randint(20, 150)), k=WIDTH)
        for _ in range(200)
    ]
    rows[99] = chance.choices(rows[99][:4], k=WIDTH)
    flagged = [
        s["sample"]
        for s in triage(rows, demo)["suspects"]
        if "few-distinct" in [r["code"] for r in s["reasons"]]
    ]
    assert flagged == [99]
