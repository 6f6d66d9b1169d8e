"""Helpers that share no code with what they test."""

import contextlib
import hashlib
import io
import json
import shlex
import struct
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

DATA = Path(__file__).parent / "conformance" / "data"
CORPORA = DATA / "corpora"
PROGRAM = [sys.executable, "-m", "batchlens_tui"]
CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "float64": 6, "uint16": 8}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def records(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]


def words_of(*parts):
    """Strings are split as a shell would; paths and lists stay as they are."""
    words = []
    for part in parts:
        if isinstance(part, str):
            words += shlex.split(part)
        else:
            words += map(str, part) if isinstance(part, list | tuple) else [str(part)]
    return words


def cli(*parts):
    from batchlens_tui.cli import execute

    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = execute(words_of(*parts))
    return Outcome(status, out.getvalue(), err.getvalue())


def dump(*parts):
    return cli("dump", *parts, "--format jsonl").records


def windows(*parts):
    return [record["tokens"] for record in dump(*parts)]


def refusal(*parts):
    """The one line that unusable input gets."""
    outcome = cli(*parts)
    lines = [line for line in outcome.err.splitlines() if line.startswith("batchlens: ")]
    assert (outcome.status, outcome.out, len(lines)) == (2, "", 1), outcome
    return lines[0]


def case(name):
    return json.loads((DATA / "cases" / f"{name}.json").read_text())


def digest(rows):
    return hashlib.sha256(b"".join(struct.pack(f"<{len(r)}q", *r) for r in rows)).hexdigest()


def write_index(prefix, lengths, dtype="uint16", pointers=None, table=None):
    lengths = np.asarray(lengths, "<i4")
    if pointers is None:
        pointers = (np.cumsum(lengths, dtype="<i8") - lengths) * np.dtype(dtype).itemsize
    table = np.arange(len(lengths) + 1) if table is None else table
    with open(f"{prefix}.idx", "wb") as file:
        file.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, CODES[dtype], len(lengths), len(table)))
        for column in (lengths, np.asarray(pointers, "<i8"), np.asarray(table, "<i8")):
            column.tofile(file)


def write_corpus(prefix, documents, dtype="uint16", **damage):
    Path(prefix).parent.mkdir(parents=True, exist_ok=True)
    write_index(prefix, list(map(len, documents)), dtype, **damage)
    np.array([token for tokens in documents for token in tokens], dtype).tofile(f"{prefix}.bin")
    return Path(prefix)


def write_sparse_corpus(prefix, lengths):
    write_index(prefix, lengths)
    with open(f"{prefix}.bin", "wb") as file:
        file.truncate(2 * int(np.sum(lengths, dtype=np.int64)))
    return Path(prefix)


def read_corpus(prefix):
    content = Path(f"{prefix}.idx").read_bytes()
    code, count = struct.unpack_from("<BQ", content, 17)
    dtype = next(name for name, number in CODES.items() if number == code)
    tokens, ends = np.fromfile(f"{prefix}.bin", dtype).tolist(), [0]
    for length in struct.unpack_from(f"<{count}i", content, 34):
        ends.append(ends[-1] + length)
    return [tokens[ends[n] : ends[n + 1]] for n in range(count)]


def random_documents(seed, count, longest=40, ids=1000):
    """Each ends in EOD 0."""
    random = np.random.RandomState(seed)
    return [[*random.randint(1, ids, random.randint(1, longest)).tolist(), 0] for _ in range(count)]


def snapshot_of(folder):
    return {p: p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}
