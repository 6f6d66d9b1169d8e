"""A small byte-level BPE, trained here because `tokenizers` 1.x has no trainers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from itertools import pairwise
from typing import Any

from batchlens.common.progress import report
from batchlens.text.huggingface import BYTE_ALPHABET
from batchlens.text.vocabulary import END_OF_TEXT

EOD_ID = 0
SIZE = 2048
_WORD = re.compile(r" ?[^\W\d_]+| ?\d+| ?(?:[^\s\w]|_)+|\s+(?!\S)|\s+")
Pair = tuple[str, str]


def train(texts: list[str]) -> dict[str, Any]:
    """Return a `tokenizer.json`, in the form that every release of the library reads."""
    report("Training a tokenizer", 0, 0)
    vocab = {token: n for n, token in enumerate([END_OF_TEXT, *BYTE_ALPHABET.values()])}
    merges = []
    for left, right in _merges(Counter(word for text in texts for word in _WORD.findall(text))):
        vocab.setdefault(left + right, len(vocab))
        merges.append(f"{left} {right}")
        if len(vocab) == SIZE:
            break
    byte_level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "added_tokens": [{"id": EOD_ID, "content": END_OF_TEXT, "special": True, **flags}],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocab, "merges": merges},
    }


def _merges(frequencies: Counter[str]) -> Iterator[Pair]:
    """Yield the BPE merges in order. Each one updates only the words that hold its pair."""
    words = [[BYTE_ALPHABET[byte] for byte in word.encode()] for word in frequencies]
    weights = list(frequencies.values())
    counts: Counter[Pair] = Counter()
    holders: dict[Pair, set[int]] = defaultdict(set)

    def count(number: int, sign: int) -> None:
        for pair in pairwise(words[number]):
            counts[pair] += sign * weights[number]
            holders[pair].add(number)

    for number in range(len(words)):
        count(number, +1)
    queue = [(-times, pair) for pair, times in counts.items()]
    heapify(queue)
    while queue:
        claimed, best = heappop(queue)
        if -claimed != counts[best]:  # Its count has fallen since it was queued.
            heappush(queue, (-counts[best], best))
        elif claimed:
            yield best
            fresh = set()
            for number in holders.pop(best):
                count(number, -1)
                words[number] = _joined(words[number], best)
                count(number, +1)
                fresh |= {pair for pair in pairwise(words[number]) if "".join(best) in pair}
            for pair in fresh:
                heappush(queue, (-counts[pair], pair))


def _joined(symbols: list[str], pair: Pair) -> list[str]:
    joined: list[str] = []
    for symbol in symbols:
        if joined and (joined[-1], symbol) == pair:
            joined[-1] += symbol
        else:
            joined.append(symbol)
    return joined
