"""Kinds of junk, each a function of a `Spoiler` and the tokens of the window that it replaces."""

import base64
import codecs
import random
import uuid
from dataclasses import dataclass

import numpy as np


@dataclass
class Spoiler:
    chance: random.Random
    encode: object
    decode: object
    size: int

    def spoiled(self, kind, window, share=1.0):
        """Return the window with junk in this share of it."""
        length = int(share * len(window))
        junk = kind(self, window)
        junk = self.encode(junk) if isinstance(junk, str) else junk
        start, window = self.chance.randint(0, len(window) - length), window.copy()
        window[start : start + length] = np.resize(junk, length)
        return window


def _mojibake(s, window):
    chinese = "".join(chr(s.chance.randrange(0x4E00, 0x9FA0)) for _ in window)
    return chinese.encode().decode("cp1252", "ignore")


def _log_lines(s, window):
    r = s.chance.randrange
    return "".join(
        f"10.{r(256)}.{r(256)}.{r(256)} - - [{r(1, 29)}/Mar/2021:{r(24)}:{r(60)}:{r(60)}] "
        f'"GET /item/{r(10**5)} HTTP/1.1" 200 {r(10**4)}\n'
        for _ in window[::16]
    )


def _shuffled_words(s, window):
    words = s.decode(window).split(" ") * 2
    return " ".join(s.chance.sample(words, len(words)))


TUNED_ON = {
    "short period": lambda s, w: s.chance.sample(w.tolist(), s.chance.randint(2, 8)),
    "random ids": lambda s, w: s.chance.choices(range(s.size), k=len(w)),
    "base64": lambda s, w: base64.encodebytes(s.chance.randbytes(2 * len(w))).decode(),
    "shuffled tokens": lambda s, w: s.chance.sample(w.tolist(), len(w)),
    "mojibake": _mojibake,
    "decimals": lambda s, w: " ".join(f"{s.chance.uniform(0, 999):.4f}" for _ in w),
    "upper case": lambda s, w: s.decode(w).upper(),
    "a looping phrase": lambda s, w: w[: s.chance.randint(20, 60)],
    "shuffled words": _shuffled_words,
}
UNSEEN = {
    "hex dump": lambda s, w: s.chance.randbytes(len(w)).hex(" "),
    "DNA": lambda s, w: "".join(s.chance.choices("ACGT", k=4 * len(w))),
    "UUIDs": lambda s, w: "\n".join(str(uuid.UUID(bytes=s.chance.randbytes(16))) for _ in w[::8]),
    "server log": _log_lines,
    "ROT13": lambda s, w: codecs.encode(s.decode(w), "rot13"),
    "s p a c e d": lambda s, w: " ".join(s.decode(w)),
    "ids off by one": lambda s, w: (w + 1) % s.size,
    "reversed tokens": lambda s, w: w[::-1],
    "binary as Latin-1": lambda s, w: s.chance.randbytes(2 * len(w)).decode("latin-1"),
}
