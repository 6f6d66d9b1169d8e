"""The stretch of bad data that makes the demo's loss spike."""

import base64
import random
from collections.abc import Callable, Sequence

import numpy as np

from batchlens.common.arrays import Array
from batchlens.run.run import Run

_WINDOWS_SPOILED = (3, 6, 11)  # In three iterations running, each with junk of its own kind.


def plant(
    run: Run, corpora: dict[str, list[Array]], encode: Callable[[str], Sequence[int]]
) -> None:
    """Put junk into the parts of the documents that a few late iterations will read."""
    chance = random.Random(0)
    first = int(0.7 * (run.train_iters or 0))
    for iteration, (count, kind) in enumerate(zip(_WINDOWS_SPOILED, _KINDS, strict=True), first):
        for sample in chance.sample(run.samples(iteration).tolist(), count):
            filler = np.array(encode(kind(chance)))
            for span in run.read(sample).documents:
                # All but the span's ends, which are an EOD or shared with the next window.
                document = corpora[span.corpus.name][span.document or 0]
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
