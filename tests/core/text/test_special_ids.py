"""Rank files, wrapped tokenizers, and the pad id that Megatron Core replaces."""

import base64
import io
import json
from pathlib import Path

import pytest
import sentencepiece

from batchlens import open_run
from support import cli, write_corpus

pytestmark = pytest.mark.usefixtures("here")
BYTES = [base64.b64encode(bytes([n])).decode() for n in range(256)]


def text_of(kind, model, version="0.19", **flags):
    flags |= {"trainer_version": version, "tokenizer_type": kind, "tokenizer_model": model}
    return open_run(trainer="megatron", **flags).text


def folder(pad):
    Path("hf").mkdir(exist_ok=True)
    Path("hf/vocab.json").write_text(json.dumps({"a": 0, "b": 1, "</s>": 2, "<unk>": 3}))
    added = {"4": {"content": "<pad>"}}
    roles = {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": pad}
    Path("hf/tokenizer_config.json").write_text(
        json.dumps({**roles, "added_tokens_decoder": added})
    )
    return "hf"


def tiktoken_file():
    Path("t.json").write_text(json.dumps([{"token_bytes": each} for each in BYTES]))
    return "t.json"


def sentencepiece_file(pad_id):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the quick brown fox"] * 9),
        model_writer=model,
        vocab_size=30,
        model_type="bpe",
        pad_id=pad_id,
        minloglevel=2,
    )
    Path("sp.model.v3").write_bytes(model.getvalue())
    return "sp.model.v3"


@pytest.mark.parametrize(
    "flags",
    [
        {"tokenizer_type": "Llama3Tokenizer", "tokenizer_model": "tokenizer.model"},
        {"tokenizer": "tokenizer.model"},
        {"tokenizer": "."},
    ],
)
def test_a_rank_file(flags):
    Path("tokenizer.model").write_text("".join(f"{each} {n}\n" for n, each in enumerate(BYTES)))
    run = open_run(trainer="megatron", **flags)
    assert run.decode([256, 104, 105, 257]) == "<|begin_of_text|>hi<|end_of_text|>"
    assert run.text.eod_id == 257
    assert len(run.text.vocabulary) == 512


@pytest.mark.parametrize("content", ["", "YQ== 0\nYg== 5\n", "YQ== 0\nYg= 1\n", "YQ== 0\n{}\n"])
def test_a_damaged_rank_file(content):
    Path("r").write_text(content)
    assert "not a Llama 3 rank file" in text_of("Llama3Tokenizer", "r").failure


def test_mistral_has_a_fixed_size():
    text = text_of("MistralTokenizer", sentencepiece_file(-1), "0.8")
    assert len(text.vocabulary) == 32_768
    assert text.eod_id == 2


@pytest.mark.parametrize("kind", ["MultimodalTokenizer", "SFTTokenizer"])
def test_wrappers_of_a_hugging_face_tokenizer(kind):
    assert text_of(kind, folder(None)).eod_id == 2


@pytest.mark.parametrize(
    ("pad", "version", "expected"),
    [
        ("<pad>", "0.14", None),
        ("<pad>", "0.15", 4),
        ("<pad>", "0.19", 4),
        ("</s>", "0.15", 2),
        ("</s>", "0.16", None),
        ("<unk>", "0.16", None),
        (None, "0.15", None),
    ],
)
def test_the_pad_id_of_a_hugging_face_tokenizer(pad, version, expected):
    text = text_of("HuggingFaceTokenizer", folder(pad), version)
    assert text.replaced_pad_id == expected


@pytest.mark.parametrize(("pad", "warnings"), [("</s>", 1), ("<pad>", 0)])
def test_a_pad_id_that_is_the_eod_gets_a_warning(pad, warnings):
    write_corpus("a", [[0, 1, 2]] * 50)
    outcome = cli(
        "info a --trainer megatron --trainer-version 0.15 --split 1 --json",
        "--tokenizer-type HuggingFaceTokenizer --tokenizer-model",
        folder(pad),
    )
    assert sum("is also its EOD" in each for each in outcome.json["warnings"]) == warnings


def test_the_pad_id_of_tiktoken():
    assert text_of("TikTokenizer", tiktoken_file()).replaced_pad_id == 4
    assert text_of("TikTokenizer", "t.json", "0.14").replaced_pad_id is None
    assert text_of("TikTokenizer", "t.json", "0.15", legacy_tokenizer=True).replaced_pad_id is None


@pytest.mark.parametrize(
    ("kind", "own", "version", "expected"),
    [
        ("Llama2Tokenizer", 3, "0.6", None),
        ("Llama2Tokenizer", 3, "0.7", 3),
        ("GPTSentencePieceTokenizer", -1, "0.14", None),
        ("SentencePieceTokenizer", -1, "0.14", 34),
        ("SentencePieceTokenizer", -1, "0.15", None),
    ],
)
def test_the_pad_id_of_sentencepiece(kind, own, version, expected):
    assert text_of(kind, sentencepiece_file(own), version).replaced_pad_id == expected


@pytest.mark.parametrize(("token", "notes"), [(4, 1), (1, 0)])
def test_an_export_names_a_replaced_pad_id_once(token, notes):
    write_corpus("a", [[0, token, 1, 2]] * 50)
    outcome = cli(
        "dump a --trainer megatron --split 1 --seq-length 4 --train-samples 3000 --json",
        "--sample-id-range 0 2500 --tokenizer-type HuggingFaceTokenizer --tokenizer-model",
        folder("<pad>"),
    )
    assert outcome.err.count("pad id 4") == notes
    assert token in json.loads(outcome.out.splitlines()[0])["tokens"]


@pytest.mark.parametrize(
    "row", ["tiktoken_special_tokens", "tokenizer_special_tokens", "special_tokens"]
)
def test_special_tokens_in_any_row_of_a_log(row):
    rows = {
        "context_parallel_size": 1,
        "special_tokens": None,
        "tiktoken_special_tokens": None,
        "tokenizer_model": tiktoken_file(),
        "tokenizer_special_tokens": None,
        "tokenizer_type": "TikTokenizer",
    } | {row: ["<unk>", "<s>", "<cls>", "</s>"]}
    block = "".join(f"  {name} {'.' * 20} {value}\n" for name, value in rows.items())
    rule = "-" * 24
    Path("x.log").write_text(f"{rule} arguments {rule}\n{block}{rule} end of arguments {rule}\n")
    assert open_run("x.log").text.eod_id == 3
