"""A small run to try batchlens on, made offline from the text that comes with Python."""

import json
from pathlib import Path

import numpy as np

from batchlens.api import open_run
from batchlens.common.arrays import Array
from batchlens.common.progress import report
from batchlens.corpus.writer import write_corpus
from batchlens.demo import junk, texts, tokenizer, training
from batchlens.errors import DataError
from batchlens.run.run import Run
from batchlens.text.huggingface import compiled

LOG, TOKENIZER = "train.log", "tokenizer.json"
SEQ_LENGTH = 256
_NAMES = ("docs", "code")


def make_demo(folder: Path) -> Path:
    """Write the corpora, the tokenizer and the log. Returns the log's path."""
    _check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    # This claims the folder, should we be cut off.
    (folder / LOG).write_text(training.FIRST_LINE + "\n")
    report("Reading Python's documentation and source", 0, 0)
    documents = dict(zip(_NAMES, texts.collect(), strict=True))
    definition = tokenizer.train([text for some in documents.values() for text in some[::4]])
    (folder / TOKENIZER).write_text(json.dumps(definition), encoding="utf-8")

    report("Tokenizing", 0, 0)
    encoder = compiled(definition)
    corpora = {
        name: [np.array([*encoder.encode(text).ids, tokenizer.EOD_ID], np.uint16) for text in some]
        for name, some in documents.items()
    }
    arguments = _arguments({name: sum(map(len, some)) for name, some in corpora.items()})

    # The order depends on the lengths alone, so junk can be put where one stretch will read it.
    _write(folder, corpora)
    junk.plant(_open(folder, arguments), corpora, lambda text: encoder.encode(text).ids)
    _write(folder, corpora)
    (folder / LOG).write_text(training.log_of(_open(folder, arguments), arguments))
    return folder / LOG


def _check_folder(folder: Path) -> None:
    log = folder / LOG
    if log.is_file():
        with log.open("rb") as file:
            if file.read(len(training.FIRST_LINE)) == training.FIRST_LINE.encode():
                return
    for name in (LOG, TOKENIZER, *(f"{name}.{kind}" for name in _NAMES for kind in ("idx", "bin"))):
        if (folder / name).exists():
            raise DataError(f"{folder / name} exists and is not the demo's: choose another folder")


def _arguments(tokens: dict[str, int]) -> dict[str, object]:
    total = sum(tokens.values())
    samples = int(0.85 * total / SEQ_LENGTH) // 100 * 100  # Under one epoch: the junk comes once.
    return {
        "data_parallel_size": 2,
        "data_path": [
            word for name, count in tokens.items() for word in (f"{count / total:.2f}", name)
        ],
        "dataloader_type": "single",
        "eval_interval": 50,
        "eval_iters": 1,
        "global_batch_size": 16,
        "log_interval": 1,
        "micro_batch_size": 2,
        "rampup_batch_size": ["4", "4", "240"],
        "seed": 42,
        "seq_length": SEQ_LENGTH,
        "split": "94,4,2",
        "tokenizer_name_or_path": TOKENIZER,
        "tokenizer_type": "PretrainedFromHF",
        "train_samples": samples,
        "train_weighted_split_paths": None,
    }


def _write(folder: Path, corpora: dict[str, list[Array]]) -> None:
    for name, documents in corpora.items():
        lengths = np.array(list(map(len, documents)))
        chunk = np.concatenate(documents), lengths
        write_corpus(folder / name, np.dtype("<u2"), len(documents), [chunk])


def _open(folder: Path, arguments: dict[str, object]) -> Run:
    flags = {name: value for name, value in arguments.items() if name != "log_interval"}
    moves = [f"{name}={folder / name}" for name in (*_NAMES, TOKENIZER)]
    return open_run(trainer="bigscience", path_map=moves, **flags)
