"""`dump --masks`, against the rules worked out one position at a time."""

import json
from pathlib import Path

import pytest

from support import dump, random_documents, refusal, write_corpus
from written_logs import append, job, lines

RUN = "a --trainer megatron --split 1 --seq-length 24 --global-batch-size 8 --train-iters 2"
SWITCHES = "--eod-mask-loss --reset-position-ids --reset-attention-mask"


@pytest.fixture(autouse=True)
def corpus(here):
    write_corpus("a", random_documents(0, 60, longest=9, ids=6))


def records(*flags):
    batch = dump(RUN, "--iteration 1 --masks", *flags)
    assert len(batch) == 8
    return batch


def test_with_no_switch_every_position_counts():
    for record in records():
        assert record["loss_mask"] == [1] * 24
        assert record["position_ids"] == list(range(24))
        assert record["attention_cuts"] == []


def test_everything_restarts_after_an_eod():
    for record in records("--eod-id 0", SWITCHES):
        inputs, positions = record["tokens"][:-1], [0]
        for token in inputs[:-1]:
            positions.append(0 if token == 0 else positions[-1] + 1)
        assert record["loss_mask"] == [int(token != 0) for token in inputs]
        assert record["position_ids"] == positions
        assert record["attention_cuts"] == [p for p in range(1, 24) if inputs[p - 1] == 0]


def test_a_loader_that_builds_no_mask_cuts_no_attention():
    flags = "--eod-id 0 --reset-attention-mask --no-create-attention-mask-in-dataloader"
    assert not any(record["attention_cuts"] for record in records(flags))


def test_masking_between_documents_needs_no_eod():
    for record in records("--dataloader-inter-document-masking"):
        positions = [p for span in record["documents"] for p in range(span["length"])]
        assert record["position_ids"] == positions[:24]


def test_a_target_that_is_the_pad_id_has_no_loss():
    Path("hf").mkdir()
    Path("hf/vocab.json").write_text(json.dumps({f"t{n}": n for n in range(6)}))
    Path("hf/tokenizer_config.json").write_text('{"eos_token": "t0", "pad_token": "t4"}')
    found = records("--tokenizer-type HuggingFaceTokenizer --tokenizer-model hf")
    assert any(4 in record["tokens"][1:] for record in found)
    for record in found:
        assert record["loss_mask"] == [int(token != 4) for token in record["tokens"][1:]]


def test_a_restart_can_change_the_masks_and_keep_the_order():
    log = append(job(), lines(1, 10), job(10, eod_mask_loss=True), lines(11, 20))
    found = dump(log, "--range 9 12 --masks --eod-id 0")
    assert any(0 in record["loss_mask"] for record in found)
    for record in found:
        inputs = record["tokens"][:-1]
        masked = inputs.count(0) if record["iteration"] > 10 else 0
        assert record["loss_mask"].count(0) == masked


@pytest.mark.parametrize("length", [16, 48])
def test_the_masks_are_as_long_as_the_iterations_own_windows(length):
    log = append(job(), lines(1, 10), job(10, seq_length=length), lines(11, 20))
    found = dump(log, "--range 10 11 --masks")
    assert [len(record["loss_mask"]) for record in found] == [32] * 8 + [length] * 8


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"{RUN} --iteration 1 --eod-mask-loss", "--eod-id"),
        (f"{RUN} --iteration 1 --format text", "JSON Lines"),
        ("a", "stored documents"),
    ],
)
def test_masks_that_cannot_be_given_are_refused(flags, cause):
    assert cause in refusal("dump", flags, "--masks")
