"""`stats` and the rank filters, against brute force over `dump`."""

import random
from collections import Counter

import numpy as np
import pytest

import written_logs
from batchlens.analysis.stats import repeats as milestones
from support import (
    CORPORA,
    DATA,
    cli,
    dump,
    random_documents,
    read_corpus,
    refusal,
    windows,
    write_corpus,
)

pytestmark = pytest.mark.usefixtures("here")
FIELD = DATA.parent.parent / "field/data/trainers"
NAMES = ("corpora/web", "corpora/code", "corpora/wiki")
LENGTHS = {name: list(map(len, read_corpus(CORPORA.parent / name))) for name in NAMES}
TRAINERS = (
    "bigscience",
    "bigscience --skip-train-iteration-range 4-6",
    "megatron-legacy",
    "megatron-legacy --dataloader-type cyclic",
    "megatron --iterations-to-skip 5",
    "megatron --trainer-cpu arm",
    "neox",
)


def random_run(trainer, seed, iterations=None):
    chance = random.Random(seed)
    weights = [str(chance.randint(1, 9)) for _ in NAMES]
    data = "--split 1 --data-path " + " ".join(map(" ".join, zip(weights, NAMES, strict=True)))
    if trainer == "neox":
        data = (
            f"--train-data-paths {' '.join(NAMES)} --train-data-weights {' '.join(weights)} "
            "--valid-data-paths corpora/web --test-data-paths corpora/web "
            "--gradient-accumulation-steps 2"
        )
    iterations = iterations or chance.randint(20, 70)
    return (
        f"--trainer {trainer} {data} --seq-length 48 --micro-batch-size 2 --data-parallel-size 3 "
        f"--global-batch-size 12 --train-iters {iterations} --eval-interval 10 --eval-iters 1"
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_range_holds_what_dump_gives(trainer, seed):
    flags = random_run(trainer, seed)
    found, records = cli("stats --json --range 3 17", flags).json, dump(flags, "--range 3 17")
    counts = Counter(record["documents"][0]["corpus"] for record in records)
    assert {c["path"]: c["samples"] for c in found["corpora"]} == counts
    assert found["tokens"] == 48 * len(records)
    for corpus in found["corpora"]:
        assert corpus["epochs"] == pytest.approx(
            48 * corpus["samples"] / sum(LENGTHS[corpus["path"]])
        )
    spans = [span for record in records for span in record["documents"]]
    owners = [
        np.repeat(range(len(r["documents"])), [s["length"] for s in r["documents"]])[:-1]
        for r in records
    ]
    crossing = sum(np.tril(each[:, None] != each).sum() for each in owners)
    assert found["windows"] == pytest.approx(
        {
            "measured": len(records),
            "documents_per_window": len(spans) / len(records),
            "eods_per_window": np.mean([record["tokens"].count(0) for record in records]),
            "cut_share": np.mean(
                [s["length"] < LENGTHS[s["corpus"]][s["document"]] for s in spans]
            ),
            "cross_document_share": crossing / (len(records) * 48 * 49 / 2),
        }
    )


def first_repeats(records):
    """Return, by corpus, the first iteration with an input that an earlier window had."""
    seen, first = set(), {}
    for record in records:
        spans = record["documents"]
        inputs = [
            (s["corpus"], s["document"], s["offset"] + n) for s in spans for n in range(s["length"])
        ][:-1]
        if seen.intersection(inputs):
            first.setdefault(spans[0]["corpus"], record["iteration"])
        seen.update(inputs)
    return first


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("trainer", TRAINERS)
def test_no_text_repeats_before_stats_says_that_it_can(trainer, seed):
    flags = random_run(trainer, seed)
    found = cli("stats --json --no-windows", flags).json
    repeats = first_repeats(dump(flags, "--range", found["iteration_range"]))
    assert found["corpora"]
    for corpus in found["corpora"]:
        if corpus["path"] in repeats:
            assert corpus["repeats_from"] <= repeats[corpus["path"]]
        else:
            assert corpus["repeats_from"] is None or corpus["epochs"] < 1.05
        if (
            "cyclic" not in trainer
            and corpus["repeats_from"] == corpus["last_epoch_from"] is not None
        ):
            assert repeats.get(corpus["path"], corpus["repeats_from"]) <= corpus["repeats_from"] + 1


@pytest.mark.parametrize("trainer", ["bigscience", "megatron", "neox"])
def test_the_longest_run_without_a_repeat(trainer):
    longest = cli("stats --json --no-windows", random_run(trainer, 0)).json[
        "train_iters_without_repeat"
    ]
    for iterations, epochs in (longest, 1), (longest + 1, 2):
        corpora = cli("info --json", random_run(trainer, 0, iterations)).json["corpora"]
        assert max(corpus["epochs_built"] for corpus in corpora) == epochs


def test_preshuffled_windows_and_bad_ranges():
    flags = "corpora/windows --trainer preshuffled --global-batch-size 4"
    assert (
        cli("stats --json", flags).json["samples"] == len(read_corpus("corpora/windows")) // 4 * 4
    )
    assert "iterations run from 1 to 6" in refusal("stats --range 1 99", flags)
    assert "reversed" in refusal("stats --range 3 2", flags)


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_rank_gets_its_rows_of_each_micro_step(trainer):
    flags = random_run(trainer, 0)
    records = dump(flags, "--range 2 8")
    assert [(r["micro_step"], r["dp_rank"]) for r in records[:12]] == [
        (n // 6, n // 2 % 3) for n in range(12)
    ]
    own = [record["tokens"] for row, record in enumerate(records) if row // 2 % 3 == 1]
    assert windows(flags, "--range 2 8 --dp-rank 1") == own
    by_sample = dump(flags, "--sample", records[9]["sample"])[0]
    assert (by_sample["micro_step"], by_sample["dp_rank"]) == (1, 1)
    assert "from 0 to 2" in refusal("dump --iteration 2 --dp-rank 3", flags)


@pytest.mark.parametrize(
    ("trainer", "sizes", "data_ranks"),
    [
        (
            "bigscience",
            "--tensor-model-parallel-size 2 --pipeline-model-parallel-size 2",
            "001122001122",
        ),
        ("megatron", "--context-parallel-size 2 --pipeline-model-parallel-size 2", "001122001122"),
        (
            "megatron",
            "--pipeline-model-parallel-size 4 --use-tp-pp-dp-mapping",
            "000011112222",
        ),
        ("neox", "--model-parallel-size 2 --pipe-parallel-size 2", "001122001122"),
    ],
)
def test_a_global_rank_reads_its_copys_data(trainer, sizes, data_ranks):
    flags = f"{random_run(trainer, 0)} {sizes} --iteration 2"
    found = [{r["dp_rank"] for r in dump(flags, "--global-rank", rank)} for rank in range(12)]
    assert found == [{int(rank)} for rank in data_ranks]
    assert "12 ranks" in refusal("dump --global-rank 12", flags)


def test_a_corpus_keeps_its_epochs_when_a_restart_sets_its_weight_to_zero():
    without_code = written_logs.job(8, data_path=["1", "corpora/web", "0", "corpora/code"])
    log = written_logs.append(
        written_logs.job(), written_logs.lines(1, 8), without_code, written_logs.lines(9, 10)
    )
    train_documents = round(0.8 * len(LENGTHS["corpora/code"]))
    tokens_read = 8 * 8 * 0.25 * 32  # Iterations, batch size, weight and sequence length.
    code = cli("info --json", log).json["corpora"][1]
    assert code["epochs"] == pytest.approx(
        tokens_read / sum(LENGTHS["corpora/code"][:train_documents]), rel=0.01
    )


def test_a_blend_too_large_to_search_gets_close_estimates_and_says_so(monkeypatch):
    write_corpus("a", random_documents(0, 30))
    chance = random.Random(0)
    flags = "--trainer megatron --split 1 --seq-length 16 --global-batch-size 8 --train-iters 400"
    flags += " --data-path " + " ".join(f"{chance.uniform(1, 9)} a" for _ in range(70))
    exact = cli("stats --json --no-windows", flags).json["corpora"]
    assert not any(corpus["milestones_estimated"] for corpus in exact)
    monkeypatch.setattr(milestones, "_MOST_BLEND_STEPS", 0)
    estimated = cli("stats --json --no-windows", flags).json["corpora"]
    assert any(corpus["last_epoch_from"] for corpus in exact)
    for ours, true in zip(estimated, exact, strict=True):
        one_turn = 1 / true["share"] / 8
        for name in "repeats_from", "last_epoch_from":
            assert ours[name] == pytest.approx(true[name], abs=one_turn)
    assert "are estimated" in cli("stats --no-windows", flags).out
