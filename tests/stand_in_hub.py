"""A stand-in for the Hugging Face hub, on loopback, with Pythia's files at their published sizes.

The 600 GB are made up as they are read. To try the app on it:

    cd tests && python -m stand_in_hub --port 8765 --latency 0.03
    HF_ENDPOINT=http://127.0.0.1:8765 batchlens pythia-70m-deduped --iteration 1000

Like the hub, it redirects each read of a large file to a signed address on another server.
"""

import argparse
import json
import re
import struct
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np

from range_server import RangeServer, Stored

WINDOWS, WINDOW_LENGTH = 146_432_000, 2049
SHARD_BYTES, LAST_SHARD_BYTES, INDEX_BYTES = 30_000_000_000, 78_336_000, 1_757_184_042
SIGNATURE = "dummy-signature"
_DATASETS = {"pile-standard-pythia-preshuffled": 1, "pile-deduped-pythia-preshuffled": 2}
_RESOLVE = re.compile(r"/(?:datasets/)?(?P<repository>[^/]+/[^/]+)/resolve/[^/]+/(?P<file>.+)")
_SHARD = re.compile(r"document-000([01]\d|20)-of-00020\.bin")
_SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
_WORDS = [first + second for first in _SYLLABLES for second in _SYLLABLES]


def tokens_at(dataset, start, stop):
    """Each token is a hash of its place, and never the EOD."""
    mixed = np.arange(start, stop, dtype=np.uint64) + np.uint64(_DATASETS[dataset] << 48)
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return (mixed % np.uint64(len(_WORDS)) + np.uint64(1)).astype("<u2")


def batch_of(dataset, iteration):
    size = 1024 * WINDOW_LENGTH
    return tokens_at(dataset, (iteration - 1) * size, iteration * size).reshape(1024, -1)


def text_of(tokens):
    return "".join(f" {_WORDS[token - 1]}" for token in tokens)


class Shard:
    def __init__(self, dataset, number):
        self._dataset = dataset
        self._start = number * SHARD_BYTES
        self.size = LAST_SHARD_BYTES if number == 20 else SHARD_BYTES
        self.tag = f"{dataset}-{number}"

    def read(self, span):
        start, stop = self._start + span.start, self._start + span.stop
        content = tokens_at(self._dataset, start // 2, (stop + 1) // 2).tobytes()
        return content[start % 2 :][: len(span)]


class Held:
    """A file that begins with some bytes, and goes on with zeros up to its size."""

    def __init__(self, content, size=None):
        self._content = content
        self.size = size or len(content)
        self.tag = f"held-{self.size}"

    def read(self, span):
        return self._content[span.start : span.stop].ljust(len(span), b"\0")


def index_of(windows=WINDOWS, size=INDEX_BYTES):
    """Only the header is true, because no more should ever be read."""
    return Held(struct.pack("<9sQBQQ", b"MMIDIDX\0\0", 1, 8, windows, 1), size)


def _tokenizer():
    vocabulary = {"<|endoftext|>": 0} | {f"Ġ{word}": n for n, word in enumerate(_WORDS, 1)}
    model = {"type": "BPE", "vocab": vocabulary, "merges": []}
    bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return Held(json.dumps({"model": model, "decoder": bytewise}).encode())


class _FileServer(RangeServer):
    def __init__(self, hub):
        super().__init__(latency=hub.latency)
        self._hub = hub

    def find(self, path):
        return self._hub.file_at(path)


class StandInHub(RangeServer):
    """Beside Pythia's files it serves FOLDER/OWNER/NAME/FILE, as a file of that repository."""

    def __init__(self, folder=None, latency=0.0, port=0, tokenizer=None):
        super().__init__(folder, latency, port)
        self.files = _FileServer(self)
        self.tokenizer = Stored(tokenizer) if tokenizer else _tokenizer()
        self.replaced = {}
        """Files by name, to serve in the place of the published ones."""

    def __enter__(self):
        self.files.__enter__()
        return super().__enter__()

    def stop(self):
        self.files.stop()
        super().stop()

    def find(self, path):
        file = self.file_at(path)
        if file and path.endswith((".bin", ".idx", ".npy")):
            return f"{self.files.url}{path}?X-Amz-Signature={SIGNATURE}"
        return file

    def file_at(self, path):
        named = _RESOLVE.fullmatch(path)
        if not named:
            return None
        repository, name = named["repository"], named["file"]
        dataset = repository.removeprefix("EleutherAI/")
        shard = _SHARD.fullmatch(name)
        if name in self.replaced:
            return self.replaced[name]
        if dataset in _DATASETS and shard:
            return Shard(dataset, int(shard[1]))
        if dataset in _DATASETS and name == "document.idx":
            return index_of()
        if repository.startswith("EleutherAI/pythia-") and name == "tokenizer.json":
            return self.tokenizer
        if self.folder:
            return super().find(f"{repository}/{name}")
        return None


def _print_request(request):
    asked = f"{len(request.span):,} bytes from {request.span.start:,}" if request.span else ""
    print(request.method, request.path, asked, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--latency", type=float, default=0.0, help="seconds before each answer")
    parser.add_argument("--tokenizer", type=Path, help="a tokenizer.json to serve for Pythia")
    parser.add_argument("--folder", type=Path, help="further files, as OWNER/NAME/FILE")
    asked = parser.parse_args()
    hub = StandInHub(asked.folder, asked.latency, asked.port, asked.tokenizer)
    hub.fault = _print_request
    with hub, suppress(KeyboardInterrupt):
        print(f"export HF_ENDPOINT={hub.url} HF_TOKEN=dummy", flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
