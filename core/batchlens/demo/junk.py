"""The stretch of bad data that causes the demo's first spike."""

import base64
import random
from collections.abc import Callable, Sequence

import numpy as np

from batchlens.common.arrays import Array
from batchlens.demo.story import JUNK_CORPUS, JUNK_FROM
from batchlens.run.run import Run

_WINDOWS_SPOILED = (4, 8, 14)  # In three iterations running, each with junk of its own kind.


def plant(run: Run, documents: list[Array], encode: Callable[[str], Sequence[int]]) -> None:
    """Put junk into the parts of one corpus's documents that a few iterations will read."""
    chance = random.Random(0)
    doses = zip(_WINDOWS_SPOILED, _KINDS, strict=True)
    for iteration, (count, kind) in enumerate(doses, JUNK_FROM):
        windows = map(run.read, run.samples(iteration).tolist())
        of_corpus = [window for window in windows if window.documents[0].corpus.name == JUNK_CORPUS]
        for window in chance.sample(of_corpus, count):
            filler = np.array(encode(kind(chance)))
            for span in window.documents:
                # All but the span's ends, which are an EOD or shared with the next window.
                document = documents[span.document or 0]
                text = document[span.offset + 1 : span.offset + span.length - 1]
                text[:] = np.resize(filler, len(text))


def _attachment(chance: random.Random) -> str:
    return base64.encodebytes(chance.randbytes(600)).decode()


def _mojibake(chance: random.Random) -> str:
    chinese = "".join(chr(chance.randrange(0x4E00, 0x9FA0)) for _ in range(200))
    return chinese.encode().decode("cp1252", "ignore")


def _stuck_key(chance: random.Random) -> str:
    return chance.choice(["~^", "@$", "?!|", "&~`"]) * 300


_KINDS = (_mojibake, _attachment, _stuck_key)
