"""A small run to try batchlens on, made offline from the text that comes with Python."""

import json
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from batchlens.api import open_run
from batchlens.common.arrays import Array
from batchlens.common.progress import report
from batchlens.corpus.writer import write_corpus
from batchlens.demo import junk, story, texts, tokenizer, training
from batchlens.demo.story import JUNK_CORPUS, TOKENIZER
from batchlens.errors import DataError
from batchlens.run.run import Run
from batchlens.text.huggingface import compiled

LOG = "train.log"
_RAW_ROWS = f"{JUNK_CORPUS}.jsonl"
_FEWEST_TOKENS = story.SEQ_LENGTH // 4  # In a document, so that a window holds five at most.
_TOKENIZER_STRIDE = 16  # The tokenizer is trained on one document in so many.


def make_demo(folder: Path) -> Path:
    """Write the corpora, some raw rows, the tokenizer and the log. Return the log's path."""
    _check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    # This marks the folder as the demo's, so that a retry after an interruption may reuse it.
    (folder / LOG).write_text(training.FIRST_LINE + "\n")
    report("Reading Python's documentation and source", 0, 0)
    documents = texts.collect()
    definition = tokenizer.train(list(chain(*documents.values()))[::_TOKENIZER_STRIDE])
    (folder / TOKENIZER).write_text(json.dumps(definition), encoding="utf-8")

    report("Tokenizing", 0, 0)
    encoder = compiled(definition)

    def encode(text: str) -> Sequence[int]:
        return list(encoder.encode(text).ids)

    corpora = {name: _documents(map(encode, some)) for name, some in documents.items()}
    _write(folder, corpora)
    # The trainer asserts against a few sizes of a repeated corpus, and ours vary with the Python.
    while _open(folder).segment.job.datasets.startup_fault:
        corpora = {name: some[1:] for name, some in corpora.items()}
        _write(folder, corpora)

    # The order depends on the lengths alone, so junk can be put where one stretch will read it.
    junk.plant(_open(folder), corpora[JUNK_CORPUS], encode)
    _write(folder, corpora)
    run = _open(folder)
    _write_raw_rows(folder / _RAW_ROWS, (run.decode(ids[:-1]) for ids in corpora[JUNK_CORPUS]))
    (folder / LOG).write_text(training.log_of(run))
    return folder / LOG


def _check_folder(folder: Path) -> None:
    log = folder / LOG
    if log.is_file():
        with log.open("rb") as file:
            if file.read(len(training.FIRST_LINE)) == training.FIRST_LINE.encode():
                return
    corpus_files = (f"{name}.{kind}" for name in story.WEIGHTS for kind in ("idx", "bin"))
    for name in (LOG, TOKENIZER, _RAW_ROWS, *corpus_files):
        if (folder / name).exists():
            raise DataError(f"{folder / name} exists and is not the demo's: choose another folder")


def _documents(encoded: Iterable[Sequence[int]]) -> list[Array]:
    long_enough = (ids for ids in encoded if len(ids) >= _FEWEST_TOKENS)
    return [np.array([*ids, tokenizer.EOD_ID], np.uint16) for ids in long_enough]


def _write(folder: Path, corpora: dict[str, list[Array]]) -> None:
    for name, documents in corpora.items():
        chunk = np.concatenate(documents), np.array(list(map(len, documents)))
        write_corpus(folder / name, np.dtype("<u2"), len(documents), [chunk])


def _write_raw_rows(path: Path, texts: Iterable[str]) -> None:
    """Write what a corpus could have been made from, for `trace` to search."""
    with path.open("w", encoding="utf-8") as file:
        for line, text in enumerate(texts, 1):
            print(json.dumps({"url": f"https://example.org/{line}", "text": text}), file=file)


def _open(folder: Path) -> Run:
    moves = [f"{name}={folder / name}" for name in (*story.WEIGHTS, TOKENIZER)]
    return open_run(trainer="bigscience", path_map=moves, **story.ARGUMENTS)
