import base64
import http.server
import io
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import sentencepiece

from batchlens import DataError, open_run
from batchlens.common.escapes import escape
from batchlens.text import hub, huggingface
from support import PROGRAM, cli, words_of, write_corpus

pytestmark = pytest.mark.usefixtures("here")
TEXT = "naïve 日本語 🙂\x1b[2J [/b]\r\n"


@pytest.fixture
def definition(demo):
    return json.loads((demo.parent / "tokenizer.json").read_text())


def vocabulary(trainer="megatron", **flags):
    run = open_run(trainer=trainer, **flags)
    assert run.text.problem is None
    return run.text.vocabulary


def test_decoding_agrees_with_the_library(definition, demo):
    library, ours = huggingface.compiled(definition), vocabulary(tokenizer=demo.parent)
    ids = np.array(library.encode(TEXT).ids)
    assert ours.decode(ids) == "".join(ours.pieces(ids)) == TEXT
    assert "" in ours.pieces(ids)  # Some character is split over tokens.
    noise = np.random.RandomState(0).randint(0, len(ours), 5000)
    expected = library.decode(noise.tolist(), skip_special_tokens=False)
    assert ours.decode(noise) == "".join(ours.pieces(noise)) == expected


def test_ids_outside_the_vocabulary_do_not_vanish(demo):
    text = vocabulary(tokenizer=demo.parent).decode(np.array([-1, 0, 70000]))
    assert text == "⟦id -1⟧<|endoftext|>⟦id 70000⟧"


def test_gpt2_files(definition):
    Path("vocab.json").write_text(json.dumps(definition["model"]["vocab"]))
    ids = np.array(huggingface.compiled(definition).encode(TEXT).ids)
    found = vocabulary(
        tokenizer_type="GPT2BPETokenizer", vocab_file="vocab.json", merge_file="merges.txt"
    )
    assert (found.decode(ids), found.eod_id) == (TEXT, 0)


@pytest.mark.parametrize("variable", ["HF_HOME=~/hf", "HF_HUB_CACHE=$HOME/hf/hub", "HF_HOME=hf"])
@pytest.mark.parametrize("has_main", [True, False])
def test_a_hub_name_is_found_in_the_local_cache(variable, has_main, definition, here):
    model = Path("hf/hub/models--org--name")
    (model / "snapshots/new").mkdir(parents=True)
    (model / "snapshots/new/tokenizer.json").write_text(json.dumps(definition))
    (model / "snapshots/new/tokenizer_config.json").write_text('{"eos_token": {"content": "a"}}')
    if has_main:
        (model / "snapshots/an-old-one").mkdir()
        (model / "snapshots/an-old-one/tokenizer.json").write_text(json.dumps(definition))
        (model / "refs").mkdir()
        (model / "refs/main").write_text("new")
    # The library reads its variables once, when it is imported.
    program = "import batchlens as b; print(b.open_run(trainer='neox', tokenizer='org/name')"
    others = {name: value for name, value in os.environ.items() if not name.startswith("HF_H")}
    chosen = dict([variable.split("=")], HOME=str(here), HF_HUB_OFFLINE="1")
    printed = subprocess.check_output(
        [sys.executable, "-c", f"{program}.text.eod_id)"], env=others | chosen
    )
    assert int(printed) == definition["model"]["vocab"]["a"]


def test_a_hub_name_that_is_not_in_the_local_cache():
    assert "local Hugging Face cache" in open_run(trainer="neox", tokenizer="org/no").text.problem


@pytest.mark.parametrize("name", ["a--b", "a..b", "a/b/c", "x" * 100])
def test_a_missing_path_that_cannot_be_a_hub_name(name):
    assert f"{name} does not exist" in open_run(trainer="neox", tokenizer=name).text.problem


@pytest.mark.parametrize("flag", ["--tokenizer-model", "--tokenizer"])
def test_a_name_from_a_source_is_not_sent_to_the_hub(flag, monkeypatch):
    asked = []
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr(hub, "within", lambda *task: asked.append(task))
    command = f"python pretrain_gpt.py --tokenizer-type HuggingFaceTokenizer {flag} secret/model"
    Path("job.sh").write_text(f"#!/bin/bash\n{command} --data-path corpora/web\n")
    problem = open_run("job.sh", trainer="megatron").text.problem
    assert not asked
    assert "to download it from the hub, give --tokenizer secret/model" in problem


def test_a_network_that_never_answers_is_given_up():
    never = threading.Event()
    with pytest.raises(DataError, match="no answer"):
        hub.within(1, "asking", never.wait)
    never.set()


def test_sentencepiece_types():
    model = io.BytesIO()
    sentences = iter([f"the quick brown fox {n} jumps over the lazy dog" for n in range(200)])
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=sentences,
        model_writer=model,
        vocab_size=320,
        byte_fallback=True,
        model_type="bpe",
        minloglevel=2,
    )
    Path("sp.model").write_bytes(model.getvalue())
    ids = np.array(sentencepiece.SentencePieceProcessor(model_file="sp.model").encode("the 日 fox"))
    llama = vocabulary(tokenizer_type="Llama2Tokenizer", tokenizer_model="sp.model")
    assert (llama.decode(ids), llama.eod_id) == (" the 日 fox", 2)
    plain = {"tokenizer_type": "SentencePieceTokenizer", "tokenizer_model": "sp.model"}
    assert [vocabulary(**plain, trainer_version=v).eod_id for v in ("0.14", "0.15")] == [322, 2]
    assert vocabulary("neox", tokenizer_type="spmtokenizer", vocab_file="sp.model").eod_id == 0


def test_megatrons_tiktoken_file():
    Path("t.json").write_text(
        json.dumps(
            [{"rank": n, "token_bytes": base64.b64encode(bytes([n])).decode()} for n in range(256)]
        )
    )
    found = vocabulary(tokenizer_type="TikTokenizer", tokenizer_model="t.json", vocab_size=1200)
    assert found.decode(np.array([1, 1065, 999])) == "<s>A<SPECIAL_999>"
    assert (found.eod_id, len(found)) == (2, 1200)


def test_tokenizers_without_files():
    null = {"tokenizer_type": "NullTokenizer", "vocab_size": 100}
    older, newer = vocabulary(**null, trainer_version="0.17"), vocabulary(**null)
    assert [(v.eod_id, len(v)) for v in (older, newer)] == [(100, 101), (99, 100)]
    assert vocabulary(**null).decode(np.array([5, 17])) == "5 17"
    characters = vocabulary("neox", tokenizer_type="CharLevelTokenizer")
    assert characters.decode(np.array([104, 10, 105])) == "h i"


def test_any_other_decoder_is_asked_through_the_library():
    model = {
        "type": "WordPiece",
        "vocab": {"[UNK]": 0, "play": 1, "##ing": 2, "cards": 3},
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    Path("t.json").write_text(
        json.dumps(
            {
                "version": "1.0",
                "added_tokens": [],
                "model": model,
                "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": False},
            }
        )
    )
    assert vocabulary(tokenizer="t.json").decode(np.array([1, 2, 3])) == " playing cards"


@pytest.mark.parametrize(
    ("tokenizer", "why"), [("gone.json", "gone.json does not exist"), (None, "does not fit")]
)
def test_ids_stay_and_the_reason_is_given(tokenizer, why, demo):
    outcome = cli(
        "dump --format jsonl",
        write_corpus("a", [list(range(5000, 5100))]),
        "--tokenizer",
        tokenizer or demo.parent,
    )
    assert (outcome.records[0]["text"], why in outcome.err) == (None, True)


def test_escaping():
    assert (
        escape("a\x1b[0m\0\x9b\u202e\u2028\r\n", keep="\n")
        == "a\\x1b[0m\\x00\\x9b\\u202e\\u2028\\r\n"
    )
    assert escape("é\u3000می\u200cخواهم") == "é\u3000می\u200cخواهم"
    assert escape("é", ascii_only=True) == "\\xe9"


def test_a_tokenizers_file_is_a_source(demo):
    flags = [demo.parent / "docs", "--sample", 0]
    assert cli("dump", flags, demo.parent / "tokenizer.json") == cli(
        "dump", flags, "--tokenizer", demo.parent
    )


@pytest.mark.parametrize("answers", [True, False])
def test_a_hub_on_loopback_that_answers_or_hangs(answers, demo):
    content, over = (demo.parent / "tokenizer.json").read_bytes(), threading.Event()

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            over.wait(0 if answers else 60)
            found = self.path.endswith("/tokenizer.json")
            self.send_response(200 if found else 404)
            headers = (
                {"ETag": "e" * 40, "Content-Length": len(content)}
                if found
                else {"X-Error-Code": "EntryNotFound"}
            )
            for name, value in {"X-Repo-Commit": "c" * 40, **headers}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        variables = {
            "HF_ENDPOINT": endpoint,
            "HF_HOME": "hf",
            "HF_HUB_OFFLINE": "0",
            "NO_PROXY": "127.0.0.1",
        }
        words = words_of(
            "dump --sample 0 --format jsonl --tokenizer org/name", demo.parent / "docs"
        )
        done = subprocess.run(
            [*PROGRAM, *words],
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=50,
        )
        over.set()
        server.shutdown()
    assert (json.loads(done.stdout)["text"] is not None) == answers, done.stderr
    assert ("no answer" in done.stderr) != answers


def test_a_tokenizer_that_takes_the_eod_for_a_word_is_doubted(demo):
    word = json.loads((demo.parent / "tokenizer.json").read_text())["model"]["vocab"]["Ġthe"]
    write_corpus("a", [[*range(1, n), word] for n in range(5, 50)])
    flags = "a --sample 0 --tokenizer", demo.parent
    assert f"end in id {word}, which it reads as ' the'" in cli("dump", *flags).err
    assert not cli("dump", *flags, "--eod-id", word).err
    assert not cli("dump", demo, "--sample 0").err
