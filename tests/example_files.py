"""The files that the docs' examples need beside the demo."""

import json
import shutil

from support import CORPORA, DATA, read_corpus, write_corpus
from written_logs import FATAL

PARTS = 28
SCRIPT = """\
#!/bin/bash
DATA=""
for n in $(seq 10 37); do DATA="$DATA 1 parts/part$n"; done
torchrun --nproc_per_node 4 pretrain_gpt.py --data-path $DATA --split 9,1 \\
    --seq-length 512 --micro-batch-size 2 --global-batch-size 32 --train-iters 100 \\
    --eval-interval 50 --eval-iters 1 --use-mcore-models \\
    --tokenizer-type HuggingFaceTokenizer --tokenizer-model tokenizer.json
"""


def add_to(demo):
    log = (demo / "train.log").read_text()
    (demo / "failed.log").write_text(log_before(log, 90) + FATAL)
    (demo / "remixed.log").write_text(_remixed(log))
    (demo / "pretrain.sh").write_text(SCRIPT)
    _write_questions(demo / "questions.jsonl")
    _write_parts(demo)
    documents = read_corpus(demo / "docs")
    write_corpus(demo / "damaged", documents, pointers=[0] * len(documents))
    shutil.copytree(DATA / "runs/checkpoint-0.19-dist", demo / "saved")
    shutil.copytree(CORPORA, demo / "corpora")
    shutil.copytree(CORPORA / "sharded", demo / "pythia")


def log_before(log, iteration):
    return log[: log.index(f" iteration {iteration:8}/")]


def _remixed(log):
    """Return the log with the weights of two corpora swapped from its second job on."""
    old, new = "'0.3125', 'docs', '0.5625', 'code'", "'0.5625', 'docs', '0.3125', 'code'"
    before, _, after = log.partition(old)
    return before + old + after.replace(old, new)


def _write_questions(path):
    """Only the first is in the demo's text."""
    sums = (f"What is {n} plus {n + 1}?" for n in range(999))
    questions = ["A future statement must appear near the top", *sums]
    path.write_text("".join(json.dumps({"question": text}) + "\n" for text in questions))


def _write_parts(demo):
    """Deal out the documents of `code`. One document of the second part loses its EOD."""
    documents = read_corpus(demo / "code")
    documents[1].pop()
    for n in range(PARTS):
        write_corpus(demo / f"parts/part{10 + n}", documents[n::PARTS])
