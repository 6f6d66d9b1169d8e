import json
import math
import random
import shlex
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

from batchlens import open_run
from batchlens.analysis.triage import Scope, baseline, triage_range
from batchlens.analysis.triage.significance import _log_tail
from batchlens.text.huggingface import compiled
from support import cli, dump, read_corpus, refusal, write_corpus
from written_checkpoints import archive, megatron, write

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


def test_what_is_usual_for_a_corpus_is_not_suspect(demo):
    rows = np.random.RandomState(0).randint(300, 2000, (100, WIDTH))
    rows[:, 200:260] = 7
    assert triage(rows.tolist(), demo)["suspects"] == []


def test_the_demos_largest_spike_leads_to_its_junk(demo):
    spike = cli("info --json", demo).json["spikes"][0]
    answer = cli("triage --json", demo).json
    assert answer["iteration_range"] == [spike["onset"] - 10, spike["peak"]]
    during = [spike["onset"] <= s["iteration"] <= spike["peak"] for s in answer["suspects"]]
    assert during[:15] == [True] * 15


def test_the_demos_other_spike_is_not_blamed_on_the_data(demo):
    spike = cli("info --json", demo).json["spikes"][1]
    answer = cli("triage --json", demo, "--range", spike["onset"] - 10, spike["peak"]).json
    assert (answer["verdict"], answer["skip_flag"]) == ("ordinary", None)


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


def noise(count, width=65):
    return np.random.RandomState(0).randint(300, 2000, (count, width))


def stored(rows, size):
    write_corpus("w", rows.tolist())
    return f"triage w --trainer preshuffled --global-batch-size {size}"


def encoded(text, demo):
    return compiled(json.loads((demo.parent / "tokenizer.json").read_text())).encode(text).ids


# The verdict.


def test_the_tail_is_bounded_from_above_and_closely():
    for count, draws, share in (2, 2, 0.01), (3, 40, 0.004), (8, 30, 0.02), (60, 200, 0.1):
        terms = (
            math.comb(draws, n) * share**n * (1 - share) ** (draws - n)
            for n in range(count, draws + 1)
        )
        bound = math.exp(_log_tail(np.array([count]), np.array([draws]), np.array([share]))[0])
        assert 0.999 <= bound / sum(terms) < 1.1


@pytest.mark.parametrize("size", [4, 16, 64])
def test_clean_ranges_are_seldom_unusual(size, demo):
    """The demo's own junk is in this corpus too, and another seed scatters it."""
    run = open_run(
        demo.parent / "code",
        trainer="megatron",
        split="1",
        seq_length=64,
        global_batch_size=size,
        train_iters=100,
        seed=size,
    )
    verdicts = [triage_range(run, Scope(i, i + 4)).verdict for i in range(1, 100, 5)]
    assert verdicts.count("unusual") <= 2


@pytest.mark.parametrize("size", [4, 64, 1024])
def test_a_batch_with_some_junk_is_named_alone(size):
    rows, count = noise(6000), math.ceil(0.03 * size)
    rows[size : size + count, 10:60] = np.random.RandomState(1).randint(1, 4, (count, 50))
    answer = cli(stored(rows, size), "--range 1 3 --json").json
    assert (answer["verdict"], answer["standing_out"]) == ("unusual", [2])
    assert {s["sample"] for s in answer["suspects"][:count]} == set(range(size, size + count))


def test_nothing_unusual_is_a_result():
    flags = (
        "triage corpora/web --trainer megatron --seq-length 64 --train-iters 40 "
        "--global-batch-size 8 --range 1 40"
    )
    assert cli(flags).out.startswith("Nothing unusual in 320 windows")
    answer = cli(flags, "--json").json
    assert (answer["verdict"], answer["suspects"], answer["skip_flag"]) == ("ordinary", [], None)


def test_junk_that_the_run_often_reads_is_ordinary_and_its_frequency_is_told():
    rows = noise(4016)
    rows[::1000, 5:60] = 7
    answer = cli(stored(rows, 16), "--range 1 11 --json").json
    assert (answer["verdict"], answer["control_windows"]) == ("ordinary", 4016 - 176)
    assert answer["suspects"][0]["sample"] == 0
    assert 1 <= answer["suspects"][0]["alike"] <= 4
    every = round(3840 / answer["suspects"][0]["alike"] / 16)
    assert answer["suspects"][0]["frequency"].endswith(f"about every {every} iterations")


def test_one_extreme_window_has_none_like_it():
    rows = noise(4000)
    rows[20, 5:60] = 7
    out = cli(stored(rows, 16), "--range 1 11").out
    assert out.startswith("Unusual data in iteration 2:")
    assert "none like it in 3,824 other windows" in out
    assert "id 7 repeated 55 times" in out


def test_a_range_that_is_the_whole_run_is_compared_with_itself():
    rows = noise(400, WIDTH)
    rows[::100, 50:450] = 5
    answer = cli(stored(rows, 16), "--range 1 25 --json").json
    assert (answer["control_windows"], answer["standing_out"]) == (0, [1, 7, 13, 19])


def test_junk_that_is_spread_thinly_over_the_range():
    rows = noise(4000)
    rows[:320:16, 5:60] = rows[1000::150, 5:60] = 7
    assert cli(stored(rows, 16), "--range 1 20 --json").json["standing_out"] == [*range(1, 21)]


@pytest.mark.parametrize(("code", "shared"), [("duplicate", 129), ("boilerplate", 110)])
def test_text_that_the_windows_of_a_batch_share(code, shared):
    rows = noise(2000, 129)
    rows[64:76, :shared] = rows[64, :shared]
    answer = cli(stored(rows, 64), "--range 1 3 --json").json
    assert [(found["code"], found["iterations"]) for found in answer["evidence"]] == [(code, [2])]


def test_a_looped_phrase_is_listed_beside_worse_junk(clean, demo):
    rows = [list(row) for row in clean]
    for number in range(12):
        rows[10 * number] = (rows[10 * number][: 14 + number] * 40)[:WIDTH]
    rows[333] = (rows[333][:90] * 6)[:WIDTH]
    assert 333 in [suspect["sample"] for suspect in triage(rows, demo)["suspects"]]


def test_shuffled_words(clean, demo):
    rows, chance = [list(row) for row in clean], random.Random(0)
    tokenizer = compiled(json.loads((demo.parent / "tokenizer.json").read_text()))
    for number in range(160, 163):
        words = tokenizer.decode(rows[number]).split() * 3
        rows[number] = tokenizer.encode(" ".join(chance.sample(words, len(words)))).ids[:WIDTH]
    answer = cli(stored(np.array(rows), 16), "--range 1 11 --json --tokenizer", demo.parent).json
    assert answer["standing_out"] == [11]
    assert answer["suspects"][0]["reasons"][0]["message"].startswith("words in an unusual order")


def test_a_crowd_of_common_junk_is_not_worded_as_normal():
    rows = noise(4000)
    rows[32:40, 5:60] = rows[1000::100, 5:60] = 7
    out = cli(stored(rows, 16), "--range 1 11").out
    assert "such windows there, not 8" in out
    assert "about every" not in out


def test_indentation_is_not_junk(clean, demo):
    rows, (space,) = [list(row) for row in clean], encoded(" ", demo)
    rows[99] = [token for n in range(0, 90, 9) for token in [space] * 48 + rows[99][n : n + 9]]
    rows[99], rows[200][100:400] = rows[99][:WIDTH], [space] * 300
    found = {s["sample"]: s["reasons"][0]["message"] for s in triage(rows, demo)["suspects"]}
    assert 99 not in found
    assert found[200].startswith('" " repeated 30')


def test_padding_is_not_junk():
    write_corpus("a", [row[: 2 + n % 60] for n, row in enumerate(noise(3000).tolist())])
    streams = "train", "valid", "test"
    paths = " ".join(f"--{name}-data-paths a --{name}-label-data-paths a" for name in streams)
    flags = (
        f"--trainer neox --pack-impl unpacked {paths} --seq-length 64 --global-batch-size 16 "
        "--train-iters 100 --range 1 10"
    )
    assert dump(flags)[0]["documents"][-1]["document"] is None
    assert cli("triage --json", flags).json["suspects"] == []


# Controls.


def test_first_suspects_come_early_and_controls_are_measured_once(monkeypatch):
    rows = noise(9000)
    rows[20, 5:60] = 7
    write_corpus("w", rows.tolist())
    run, first, measured = open_run("w", trainer="preshuffled", global_batch_size=16), [], []
    measure = baseline.Baseline.measure

    def counting(self, parts, items):
        measured.append(len(items))
        return measure(self, parts, items)

    monkeypatch.setattr(baseline.Baseline, "measure", counting)
    result = triage_range(run, Scope(1, 11), on_first=first.append)
    assert [(r.is_firm, r.suspects[0].sample) for r in first] == [(False, 20)]
    assert first[0].control_windows < result.control_windows
    assert sum(measured) == 9000
    assert triage_range(run, Scope(1, 11)).as_dict() == result.as_dict()
    assert sum(measured) == 9000 + 176


def test_an_answer_does_not_depend_on_earlier_questions(demo):
    run = open_run(demo)
    triage_range(run, Scope(20, 60))
    expected = triage_range(open_run(demo), Scope(170, 180)).as_dict()
    assert triage_range(run, Scope(170, 180)).as_dict() == expected


def test_only_the_orders_that_the_range_reads_are_built():
    for number in range(150):
        write_corpus(f"c{number}", np.random.RandomState(number).randint(1, 999, (30, 50)).tolist())
    run = open_run(
        trainer="megatron",
        data_path=[word for number in range(150) for word in ("1", f"c{number}")],
        split="1",
        seq_length=32,
        global_batch_size=4,
        train_iters=500,
    )
    assert triage_range(run, Scope(7, 8)).control_windows > 200
    assert sum(part._maps is not None for part in run.segment.stream().dataset.parts) == 8


def test_copies_of_a_corpus_give_different_controls():
    write_corpus("a", noise(2000).tolist())
    flags = {"split": "1", "seq_length": 64, "global_batch_size": 4, "train_iters": 50}
    run = open_run(trainer="megatron", data_path=["1", "a"] * 20, **flags)
    usual = baseline.baseline_of(run, run.segment.stream(), 65)
    examined = dict.fromkeys(range(20), np.array([0]))
    controls = [some.item for some in usual.controls(dict.fromkeys(range(20), 3), examined)]
    assert len(set(np.concatenate(controls).tolist())) > 50


# Runs with a log.


def spoil(documents, records):
    """Fill these windows with one token. The order depends on the lengths alone."""
    for span in (span for record in records for span in record["documents"]):
        documents[span["document"], span["offset"] + 1 : span["offset"] + span["length"] - 1] = 5
    write_corpus("a", documents.tolist())


@pytest.fixture
def documents():
    write_corpus("a", (rows := noise(1500, 200)).tolist())
    return rows


def job(first, last, spike=None, **changes):
    settings = {
        "data_path": "['a']",
        "data_parallel_size": 4,
        "dataloader_type": "single",
        "global_batch_size": 16,
        "log_interval": 1,
        "micro_batch_size": 2,
        "pipeline_model_parallel_size": 1,
        "seed": 1,
        "seq_length": 64,
        "split": "1,0,0",
        "tensor_model_parallel_size": 2,
        "train_iters": 250,
    }
    lines = [f"  {name} ........ {value}" for name, value in (settings | changes).items()]
    lines = ["-------- arguments --------", *lines, "-------- end of arguments --------"]
    if first > 1:
        lines.append(f"  successfully loaded checkpoint from c at iteration {first - 1}")
    for i in range(first, last + 1):
        loss, norm = (6, 9) if i == spike else (2, 0.5)
        lines.append(
            f" iteration {i:8}/     250 | consumed samples: {16 * i:12} | "
            f"lm loss: {loss:.6E} | grad norm: {norm:.3f} |"
        )
        if i % 20 == 0:
            lines.append(f"  successfully saved checkpoint at iteration {i:7} to c")
    return "\n".join(lines) + "\n"


LOG = "train.log --trainer megatron --trainer-version 0.16"


def test_a_checkpoint_that_was_named_counts_as_saved(documents):
    Path("train.log").write_text(job(1, 50, spike=30))  # It tells only of 20 and 40.
    write(
        Path(),
        {
            "iter_0000027/common.pt": archive(
                megatron(27, seq_length=64, consumed_train_samples=16 * 27)
            )
        },
    )
    document = dump(LOG, "--iteration 30")[0]["documents"][0]["document"]
    for named, saved in ("", 20), ("iter_0000027", 27):
        assert cli("triage --json", named, LOG).json["checkpoint"] == saved
        (found,) = cli("find --json", named, LOG, "--document", document).json["queries"]
        assert 27 < found["first_iteration"] <= 30
        assert found["last_clean_checkpoint"] == saved


def test_a_fatal_line_leads_to_that_ranks_windows(documents):
    fatal = "AssertionError: Rank 5: found NaN in local forward loss calculation. Device: 5\n"
    Path("train.log").write_text(job(1, 49, spike=30) + fatal)
    own = dump(LOG, "--iteration 50 --dp-rank 2")
    spoil(documents, own[:1] + dump(LOG, "--iteration 50 --dp-rank 1"))
    answer = cli("triage --json", LOG).json
    assert (answer["iteration_range"], answer["dp_rank"], answer["examined"]) == ([50, 50], 2, 4)
    assert [s["sample"] for s in answer["suspects"]] == [own[0]["sample"]]
    assert answer["checkpoint"] == 40
    assert "Rank 5 stopped on a NaN at iteration 50" in cli("triage", LOG).out
    asked = cli("triage --json --iteration 50 --global-rank 5", LOG).json
    assert asked["suspects"] == answer["suspects"]


def test_a_spike_just_before_the_failure_is_pointed_at(documents):
    fatal = "AssertionError: Rank 5: found NaN in local forward loss calculation. Device: 5\n"
    Path("train.log").write_text(job(1, 61, spike=58) + fatal)
    assert cli("triage --json", LOG).json["checkpoint"] == 40  # That of 60 is after the spike.
    assert "A spike started just before, at iteration 58" in cli("triage", LOG).out


@pytest.mark.parametrize("form", ["", "--markdown"])
def test_a_verdict_on_windows_that_the_log_contradicts_is_doubted(form, documents):
    Path("train.log").write_text(job(1, 99, spike=60))
    assert "Do not rely" not in cli("triage", form, LOG).out
    assert "Do not rely" in cli("triage", form, LOG, "--global-batch-size 8").out
    assert cli("triage --json", LOG, "--global-batch-size 8").json["contradictions"]


def test_a_range_is_followed_across_a_restart_that_changed_the_order(documents):
    Path("train.log").write_text(job(1, 40) + job(41, 60, seed=2))
    junk = dump(LOG, "--iteration 38")[:4] + dump(LOG, "--iteration 43")[:4]
    spoil(documents, junk)
    answer = cli("triage --json --range 36 45", LOG).json
    assert (answer["examined"], answer["standing_out"]) == (160, [38, 43])
    assert {s["sample"] for s in answer["suspects"][:8]} == {record["sample"] for record in junk}
    assert min(shown["excerpt"].count("5 5 ") for shown in answer["exhibits"]) > 10
    assert "leaves out iteration 43" in answer["skip_remark"]


def test_the_report_gives_the_spike_the_checkpoint_and_its_own_command(documents):
    Path("train.log").write_text(job(1, 99, spike=60))
    spoil(documents, dump(LOG, "--iteration 60")[:5])
    answer, report = cli("triage --json", LOG).json, cli("triage --markdown", LOG).out
    assert answer["spike"] == {
        "kind": "spike",
        "onset": 60,
        "peak": 60,
        "recovered": 61,
        "loss_before": 2,
        "loss": 6,
        "gradient_norm_before": 0.5,
        "gradient_norm": 9,
    }
    assert "loss 2.000 to 6.000, gradient norm 0.500 to 9.000" in report
    assert "checkpoint of iteration 40" in report  # That of 60 has learned from the junk.
    *_, flag, command = [t.content for t in MarkdownIt().parse(report) if t.type == "fence"]
    assert flag.strip() == answer["skip_flag"]
    assert cli(shlex.split(command)[1:], "--markdown").out == report


def test_earlier_reads_of_a_document_agree_with_dump():
    write_corpus("a", (documents := noise(400, 200)).tolist())
    Path("train.log").write_text(job(1, 250))
    spoil(documents, dump(LOG, "--iteration 200")[:8])
    answer, earlier = cli("triage --json --iteration 200", LOG).json, dump(LOG, "--range 1 199")
    documents_of = {s["sample"]: s["document"] for s in answer["suspects"]}
    assert len(answer["exhibits"]) == 5
    for shown in answer["exhibits"]:
        wanted = documents_of[shown["sample"]]
        reads = [r for r in earlier if wanted in [span["document"] for span in r["documents"]]]
        assert shown["times_read_before"] == len({r["iteration"] for r in reads})
        same = shown["read_before"][0]
        assert same["iteration"] in {r["iteration"] for r in reads if r["tokens"].count(5) > 10}
        assert (same["same_text"], same["loss"], same["spiked"]) == (True, 2, False)


def test_excerpts_stay_text_in_markdown(clean, demo):
    rows = np.array(clean)
    rows[99] = np.resize(encoded("```\n# [a](b) <b>`\x1b", demo), WIDTH)
    report = cli(stored(rows, 16), "--iteration 7 --markdown --tokenizer", demo.parent).out
    page = MarkdownIt().render(report)
    assert "# [a](b) &lt;b&gt;" in page
    assert not [markup for markup in ("<h1", "<a ", "<b>", "\x1b") if markup in page]


def test_flags_that_do_not_go_together(demo):
    assert "only one of --json and --markdown" in refusal("triage --json --markdown", demo)
    assert "--iteration-range" in refusal("triage --sample 3 --dp-rank 0", demo)


# The skip flag.


@pytest.mark.parametrize(
    "trainer",
    [
        "bigscience --train-samples 4000 --rampup-batch-size 4 4 200",
        "bigscience --train-samples 4000 --skip-train-iteration-range 5-7",
        "megatron --trainer-version 0.16 --train-samples 4000",
        "megatron --train-samples 4000 --iterations-to-skip 3",
    ],
)
def test_the_skip_flag_keeps_the_suspects_from_the_model(trainer, documents):
    flags = (
        "a --split 1 --seq-length 64 --micro-batch-size 2 --global-batch-size 12 --trainer "
        f"{trainer}"
    )
    junk = dump(flags, "--iteration 12")[:4] + dump(flags, "--iteration 30")[:4]
    spoil(documents, junk)
    flag = cli("triage --json --range 1 50", flags).json["skip_flag"]
    seen, seen_before = (
        {r["sample"] for r in dump(flags, skip, "--range 1 50")} for skip in (flag, "")
    )
    assert not {record["sample"] for record in junk} & seen
    assert not {sample for sample in seen - seen_before if sample < max(seen_before)}


def test_the_skip_flag_narrows_as_suspects_are_left_out(documents):
    Path("train.log").write_text(job(1, 60))
    spoil(documents, dump(LOG, "--iteration 12")[:4] + dump(LOG, "--iteration 15")[:4])
    result = triage_range(open_run(LOG.split()), Scope(10, 20))
    later = [suspect for suspect in result.suspects if suspect.iteration == 15]
    first = cli("triage --json --iteration 12", LOG).json["skip_flag"]
    assert result.skip_without(later).flag == first != result.skip_flag
    assert result.skip_without(later[1:]).flag == result.skip_flag
    assert result.skip_without(result.suspects).flag is None
