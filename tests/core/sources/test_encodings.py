from pathlib import Path

import pytest

from batchlens import open_run
from support import DATA, cli, random_documents, refusal, windows, write_corpus

pytestmark = pytest.mark.usefixtures("here")
FLAGS = "--split 1 --seq-length 4 --train-samples 9"
ASKED = "--trainer megatron --sample-id-range 0 9"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("name", ["café-€", "plain"])
def test_a_script_names_the_same_corpus_with_or_without_a_mark(name, encoding):
    write_corpus(name, random_documents(0, 20))
    script = f"#!/bin/bash\r\npython pretrain_gpt.py --data-path {name} {FLAGS}\r\n"
    Path("job.sh").write_bytes(script.encode(encoding))
    assert windows("job.sh", ASKED) == windows("--data-path", name, FLAGS, ASKED)


def test_a_stray_byte_in_a_comment_does_no_harm():
    command = f"# café\npython pretrain_gpt.py --data-path corpora/web {FLAGS}\n"
    Path("job.sh").write_bytes(command.encode("cp1252"))
    assert windows("job.sh", ASKED) == windows("--data-path corpora/web", FLAGS, ASKED)


@pytest.mark.parametrize("start", [b"\0", b"x\0", bytes(2), bytes(4096), b"\xff\x80"], ids=len)
def test_a_log_that_starts_with_junk(start):
    log = DATA / "logs/bigscience-rampup.log"
    Path("job").write_bytes(start + log.read_bytes())
    assert windows("job --iteration 20") == windows(log, "--iteration 20")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("sede", "seed"), ("spilt", "split"), ("Seed", "seed"), ("global-batch", "global-batch-size")],
)
def test_a_mistyped_flag_is_refused(typed, meant):
    assert f"did you mean --{meant}?" in refusal(f"info corpora/web --{typed} 1")


@pytest.mark.parametrize(
    ("content", "flags", "text"),
    [
        ("YQ== 0 \n  \nYg== 1\t\n", "--tokenizer v", "ab"),
        ("a \n##b \n", "--tokenizer-type BertWordPieceCase --vocab-file v", " ab"),
    ],
)
def test_blanks_that_end_the_lines_of_a_vocabulary(content, flags, text):
    Path("v").write_text(content)
    assert open_run([write_corpus("c", [[0, 1]]), *flags.split()]).decode([0, 1]) == text


@pytest.mark.parametrize(
    "config",
    [
        '{"curriculum_learning": {"enabled": %s,},}',
        '// {for tr11}\n{"url": "s3://a", "curriculum_learning": {"enabled": %s  # Why\n}}',
        '```json\n{"curriculum_learning": {"enabled": %s}}\n```',
    ],
)
def test_curriculum_learning_is_seen_in_a_config_that_is_not_quite_json(config):
    command = f"info corpora/web {FLAGS} --trainer bigscience --deepspeed_config ds.json"
    Path("ds.json").write_text(config % "true")
    assert "curriculum" in refusal(command)
    Path("ds.json").write_text(config % "false")
    assert "curriculum" not in cli(command).err
    Path("ds.json").write_text((config % "true").partition("}}")[0].rstrip(",}"))
    assert cli(command).err.count("Cannot tell whether ds.json") == 1
