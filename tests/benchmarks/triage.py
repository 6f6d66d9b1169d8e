"""How often `triage` is right, and how fast it is.

The rates are measured on Python's own source, with the demo's tokenizer. To measure them on other
text, set BATCHLENS_BENCH_TEXT=FOLDER=TOKENIZER.json, with `:` between several.
"""

import gzip
import json
import os
import random
import sys
import sysconfig
from collections import Counter
from pathlib import Path

import numpy as np

from batchlens import open_run
from batchlens.analysis.triage import triage
from batchlens.demo import make_demo
from batchlens.run.stream import Reads
from batchlens.text.huggingface import compiled
from benchmarks.junk import TUNED_ON, UNSEEN, Spoiler
from benchmarks.measuring import judge, measure, settle, show
from benchmarks.scale import blend_of
from benchmarks.verify import dense_corpus
from support import read_corpus, words_of, write_index

WIDTH, ITERATIONS = 513, 11
_MOST_CHARACTERS, _LONGEST_DOCUMENT = 40 * 10**6, 10**5
_CLEAN_TRIALS = {4: 40, 16: 40, 64: 40, 256: 40, 1024: 10}  # By batch size.
_PLANTINGS = {  # The batch size, the windows spoiled, and the share of each.
    "8 of 256": (256, 8, 1),
    "31 of 1,024": (1024, 31, 1),
    "2 of 64": (64, 2, 1),
    "a third of each of 8 of 256": (256, 8, 1 / 3),
    "1 of 256": (256, 1, 1),
}
_TIMED = """
import sys, time, batchlens
from batchlens.analysis.triage import Scope, triage_range
times = []
run = batchlens.open_run(sys.argv[1:])
triage_range(run, Scope(101, 110), lambda _: times.append(time.process_time()))
print([*times, time.process_time()][0])
"""


def run(folder):
    demo = make_demo(folder / "demo").parent
    named = os.environ.get("BATCHLENS_BENCH_TEXT")
    texts = [entry.split("=") for entry in named.split(":")] if named else []
    for text, tokenizer in texts:
        rates(folder, _files(Path(text), "*"), Path(tokenizer), text)
    if not texts:
        library = _files(Path(sysconfig.get_path("stdlib")), "*.py")
        own = [file for file in library if "site-packages" not in file.parts]
        rates(folder, own, demo / "tokenizer.json", "Python's source")
    speeds(folder, demo)


def speeds(folder, demo):
    text = np.concatenate([d[:-1] for name in ("docs", "code") for d in read_corpus(demo / name)])
    large, small = (
        dense_corpus(folder / name, size, text.astype(np.uint16))
        for name, size in (("large", 2 * 10**9), ("small", 2 * 10**7))
    )
    flags = "--trainer megatron --split 1 --seq-length 2048 --global-batch-size 2048"
    flags = words_of(flags, "--train-iters 200 --tokenizer", demo / "tokenizer.json")
    sources = {"one corpus": [large], "1,000 corpora": blend_of(folder, small, 1000)[2]}
    settle()
    for name, source in sources.items():
        cost = measure([sys.executable, "-c", _TIMED, *source, *flags])
        print(f" 20,480 windows of 2,049 tokens, {name}")
        judge("the first suspects", float(cost.out), " CPU s", "<", 10)
        judge("the verdict", cost.cpu_seconds, " CPU s", "<=", 10)
        judge("memory", cost.megabytes, " MB", "<=", 500)


def rates(folder, files, tokenizer, name):
    corpus = _Windows(folder / "windows", files, tokenizer)
    print(f" {name}, {tokenizer.name}: {len(corpus.rows):,} windows of {WIDTH} tokens")
    run = corpus.open()
    for size, trials in _CLEAN_TRIALS.items():
        if corpus.has_room(size):
            alarms = sum(
                bool(corpus.triage(run, corpus.draw(size)).evidence) for _ in range(trials)
            )
            show(f"clean ranges called unusual, batches of {size:,}", f"{alarms} of {trials}")
    for title, kinds in ("unseen", UNSEEN), ("tuned on", TUNED_ON):
        outcomes = {planting: [] for planting in _PLANTINGS}
        for kind, junk in kinds.items():
            for planting, outcome in _trials(corpus, junk):
                outcomes[planting].append((kind, *outcome))
        for planting, found in outcomes.items():
            if found:
                _show_outcomes(f"{title}, {planting}", *zip(*found, strict=True))
    shuffled = [_trial(corpus, TUNED_ON["shuffled words"], 16, 4, 1) for _ in range(10)]
    _show_outcomes("shuffled words, 4 of 16", ["shuffled words"] * 10, *zip(*shuffled, strict=True))
    lone_windows(corpus)


def lone_windows(corpus):
    """One junk window in a batch of 16, by how its batch is pointed at."""
    found = Counter()
    for junk in UNSEEN.values():
        batches = corpus.draw(16)
        window = int(batches[0, 0])
        corpus.write({window: corpus.spoiler.spoiled(junk, corpus.rows[window])})
        run = corpus.open()
        results = {
            "in a range": corpus.triage(run, batches),
            "at the onset of a range": corpus.triage(run, batches, onset=[1]),
            "alone": corpus.triage(run, batches[:1]),
        }
        corpus.write({window: corpus.rows[window]})
        for way, result in results.items():
            found[way] += any(window in evidence.samples for evidence in result.evidence)
    for way, count in found.items():
        show(f"unseen, 1 of 16, its batch asked {way}", f"named {count} of {len(UNSEEN)}")


def _show_outcomes(what, kinds, named, on_top):
    missed = Counter(kind for kind, hit in zip(kinds, named, strict=True) if not hit)
    which = f"  (missed: {dict(missed)})" if 0 < len(missed) <= 4 else ""
    show(what, f"named alone {sum(named)} of {len(named)}, {np.mean(on_top):.0%} on top{which}")


def _trials(corpus, junk):
    for planting, (size, count, share) in _PLANTINGS.items():
        if corpus.has_room(size):
            yield planting, _trial(corpus, junk, size, count, share)


def _trial(corpus, junk, size, count, share):
    """Return whether the spoiled batch was named alone, and the share of its junk on top."""
    batches, batch = corpus.draw(size), corpus.chance.randrange(ITERATIONS)
    spoiled = batches[batch, :count].tolist()
    corpus.write({n: corpus.spoiler.spoiled(junk, corpus.rows[n], share) for n in spoiled})
    result = corpus.triage(corpus.open(), batches)
    corpus.write({n: corpus.rows[n] for n in spoiled})
    on_top = sum(suspect.sample in spoiled for suspect in result.suspects[:count]) / count
    return result.standing_out == [batch + 1], on_top


class _Windows:
    """Text as stored windows, from which each trial draws batches as a new shuffle would."""

    def __init__(self, prefix, files, tokenizer):
        self.prefix, self.tokenizer, self.chance = prefix, tokenizer, random.Random(0)
        encoder = compiled(json.loads(tokenizer.read_text()))

        def encode(text):
            return encoder.encode(text, add_special_tokens=False).ids

        documents = [np.array([*encode(text), 0], np.int32) for text in _documents(files)]
        self.chance.shuffle(documents)
        tokens = np.concatenate(documents)
        self.rows = tokens[: len(tokens) // WIDTH * WIDTH].reshape(-1, WIDTH)
        write_index(prefix, np.full(len(self.rows), WIDTH), "int32")
        self.rows.tofile(f"{prefix}.bin")
        vocabulary = self.open().text.require_vocabulary()
        self.spoiler = Spoiler(self.chance, encode, vocabulary.decode, len(vocabulary))

    def open(self):
        return open_run(
            self.prefix,
            trainer="preshuffled",
            global_batch_size=1,
            tokenizer=self.tokenizer,
            eod_id=0,
        )

    def has_room(self, size):
        return ITERATIONS * size <= len(self.rows)

    def draw(self, size):
        drawn = self.chance.sample(range(len(self.rows)), ITERATIONS * size)
        return np.reshape(drawn, (ITERATIONS, size))

    def write(self, windows):
        with open(f"{self.prefix}.bin", "r+b") as file:
            for number, tokens in windows.items():
                file.seek(number * self.rows[0].nbytes)
                file.write(tokens.tobytes())

    def triage(self, run, batches, onset=()):
        iterations = 1 + np.arange(batches.size) // batches.shape[1]
        ranks = np.zeros_like(iterations)
        reads = Reads(batches.ravel(), iterations, ranks, ranks)
        return triage(run, run.segment.stream(), [reads], onset=onset)


def _files(folder, pattern):
    return [
        file for file in sorted(folder.rglob(pattern)) if file.is_file() and not file.is_symlink()
    ]


def _documents(files):
    characters = 0
    for file in random.Random(0).sample(files, len(files)):
        content = file.read_bytes()
        content = gzip.decompress(content) if file.suffix in (".gz", ".dz") else content
        text = "" if b"\0" in content else content.decode(errors="ignore")
        for start in range(0, len(text), _LONGEST_DOCUMENT):
            yield (document := text[start : start + _LONGEST_DOCUMENT])
            if (characters := characters + len(document)) > _MOST_CHARACTERS:
                return
