"""Questions that a program could put to any release. They use only what 0.2.0 had."""

import hashlib
import inspect
import json
import os
import tempfile
from pathlib import Path

import batchlens
from batchlens.sources.inputs import BY_NAME
from batchlens_tui import commands
from support import CORPORA, DATA, cli, random_documents, write_corpus
from written_logs import FATAL, job, lines

RUN = (
    "--trainer megatron --data-path 3 corpora/web 1 corpora/code --split 8,1,1 --seq-length 8 "
    "--micro-batch-size 1 --global-batch-size 2 --train-iters 60 --eval-iters 1 --eval-interval 20"
)
PRINTING_JSON = [
    f"dump {RUN} --iteration 7 --format jsonl",
    f"dump {RUN} --stream valid --range 20 20 --json",
    "dump corpora/wiki --document-range 3 4 --json",
    "convert train.log --iteration-range 3 30 --json",
    "convert --global-batch-size 4 --skip 2-3 --sample-id-range 0 40 --json",
    f"info {RUN} --json",
    "info train.log --json",
    "info maps --json",
    "verify corpora/web --json",
    "verify broken --full --eod-id 0 --seq-length 8 --json",
    "triage junk --trainer preshuffled --global-batch-size 4 --range 1 50 --top 1 --json",
    f"find {RUN} --tokens 77 --max-hits 5 --json",
    f"find {RUN} --document 3 --json",
    f"compare {RUN} --json --to --seed 2",
    f"compare {RUN} --json --to --global-batch-size 4 --train-iters 30",
    "cache list --json",
    f"stats {RUN} --range 1 20 --against 21 40 --json",
    "stats train.log --no-windows --json",
    "triage train.log --json --top 1",
    "info restarted.log --json",
    "dump restarted.log --range 20 21 --json",
    "dump restarted.log --job 2 --sample 3 --json",
    "dump restarted.log --iteration 25 --dp-rank 1 --json",
    "info failed.log --json",
    "triage failed.log --json --top 1",
]
PRINTING_TEXT = [
    "dump corpora/web --trainer bigscience --split 1 --seq-length 8 --train-samples 9 "
    "--sample-id-range 0 2 --print-tokens --all-tokens",
    "convert --global-batch-size 4 --range 2 3",
    f"dump {RUN} --iteration 61",
    "cache clear",
]
WRITING = {
    f"dump {RUN} --range 1 2 --output-file a.npy": "a.npy",
    f"dump {RUN} --range 1 2 --format indexed --output-file b": "b.idx b.bin",
    "dump corpora/windows --start_iteration 0 --end_iteration 1 --global-batch-size 2 "
    "--save_path c": "c/indicies.npy",
    "merge --datasets corpora/web corpora/code --output-prefix d": "d.idx d.bin",
    "repair crooked --output-prefix e": "e.idx e.bin",
    "demo f --no-open": "",
}
FUNCTIONS = ("open_run", "open_corpus", "stats", "find", "triage", "verify")
MEMBERS = {
    "Run": "window batch samples iterations read decode",
    "Corpus": "__len__ __getitem__",
}


def answers():
    """Ask them all, in an empty working folder."""
    _set_up()
    found = {line: _json_of(line) for line in PRINTING_JSON}
    found |= {line: _text_of(line) for line in PRINTING_TEXT}
    found |= {line: _files_of(line, names) for line, names in WRITING.items()}
    found["the demo's files"] = dict.fromkeys(sorted(os.listdir("f")), True)
    return json.loads(json.dumps(found | _flags() | _python()))


def _set_up():
    Path("corpora").symlink_to(CORPORA)
    Path("train.log").symlink_to(DATA / "logs/bigscience-rampup.log")
    Path("maps").symlink_to(DATA / "trainer-caches/megatron-core-blend-three")
    Path("restarted.log").write_text(job() + lines(1, 20) + job(20, seed=7) + lines(21, 30))
    Path("failed.log").write_text(job() + lines(1, 20) + FATAL)
    documents = random_documents(0, 60)
    write_corpus("crooked", documents, pointers=[0] * 60)
    documents[7][-1] = 9
    write_corpus("broken", documents)
    tokens = [token for document in random_documents(1, 3000) for token in document]
    rows = [tokens[start : start + 129] for start in range(0, 200 * 129, 129)]
    rows[90][20:120] = [5] * 100
    write_corpus("junk", rows)


def _json_of(line):
    outcome = cli(line)
    values = outcome.records if line.startswith("dump") else outcome.json
    return {"status": outcome.status, "json": values}


def _text_of(line):
    outcome = cli(line)
    return {"status": outcome.status, "out": outcome.out if "cache" not in line else ""}


def _files_of(line, names):
    status = cli(line).status
    digests = {name: hashlib.sha256(Path(name).read_bytes()).hexdigest() for name in names.split()}
    return {"status": status, **digests}


def _flags():
    found = {"a run's flags": dict.fromkeys(sorted(BY_NAME), True)}
    for name in ("browse", *commands.NAMES):
        options = commands.load(name).options
        found[f"the flags of {name}"] = {n: True for o in options for n in (o.name, *o.aliases)}
    return found


def _python():
    run, corpus = batchlens.open_run(RUN.split()), batchlens.open_corpus("corpora/wiki")
    window, span = run.read(5), run.read(5).documents[0]
    functions = {name: getattr(batchlens, name) for name in FUNCTIONS}
    for owner, members in MEMBERS.items():
        functions |= {m: getattr(getattr(batchlens, owner), m) for m in members.split()}
    errors = [getattr(batchlens, f"{kind}Error") for kind in ("Data", "Range", "Setting")]
    return {
        "exported names": dict.fromkeys(batchlens.__all__, True),
        "parameters": {
            name: dict(enumerate(inspect.signature(function).parameters))
            for name, function in functions.items()
        },
        "Python's answers": {
            "stats": batchlens.stats(run, (1, 20)),
            "find": batchlens.find(run, tokens=[77], max_hits=2),
            "verify": batchlens.verify(run),
            "errors": [issubclass(error, batchlens.BatchlensError) for error in errors],
            "run": [run.train_iters, run.samples(3).tolist(), run.iterations(5)],
            "tokens": [run.batch(3).tolist(), run.window(1, "valid").tolist()],
            "window": [window.sample, window.tokens.tolist(), window.labels],
            "span": [str(span.corpus.prefix), span.document, span.offset, span.length],
            "corpus": [len(corpus), corpus.dtype.name, corpus[2].tolist(), int(corpus.lengths[2])],
        },
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["BATCHLENS_CACHE_DIR"] = "cache"
        print(json.dumps(answers()))
