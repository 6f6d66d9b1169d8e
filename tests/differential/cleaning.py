"""`clean --keep-order`, held to the windows that megatron-core builds on the new corpus."""

import random
import shlex
from dataclasses import replace

from differential import megatron_side
from support import cli, read_corpus, write_corpus

_JUNK_DOCUMENTS = 3
_FIRST_LABEL = 1


def differences(configuration, flags, folder, compared):
    """Yield a line for each fault. This rewrites a corpus, so it comes last.

    Every token of the corpus is made to name its document, so a window shows what it was cut from.
    """
    configuration = replace(configuration, pad_id=None)  # It would hide one document's label.
    words = [word for paths in configuration.paths.values() for word in paths]
    corpus = next(word for word in words if word.startswith(str(folder)))
    documents = read_corpus(corpus)
    for other in set(words) - {corpus}:
        if other.startswith(str(folder)):
            write_corpus(other, [[0] * len(tokens) for tokens in read_corpus(other)])
    labelled = [[n + _FIRST_LABEL] * (len(tokens) - 1) + [0] for n, tokens in enumerate(documents)]
    write_corpus(corpus, labelled)
    junk = random.Random(len(documents)).sample(range(len(documents)), _JUNK_DOCUMENTS)
    before = _tokens(configuration, folder)

    new = folder / "new"
    outcome = cli(
        "clean",
        flags,
        "--eod-id 0 --keep-order",
        ["--corpus", corpus],
        "--document",
        junk,
        "--output-prefix",
        new,
    )
    if "holds no other text" in outcome.err:
        compared["cleanings refused for a split that is all junk"] += 1
        return
    if outcome.status:
        yield f"we refuse to clean: {outcome.err.strip()}"
        return
    paths = dict(configuration.paths)
    for line in outcome.out.splitlines():
        if line.startswith("  --"):
            flag, *values = shlex.split(line)
            paths[flag[2:].replace("-", "_")] = values
    after = _tokens(replace(configuration, paths=paths), folder)

    labels = {number + _FIRST_LABEL for number in junk}
    sources = {}
    for stream, old in before.items():
        compared["tokens of windows after clean --keep-order"] += len(old)
        now = after[stream]
        sources[stream] = set(old) | set(now)
        if len(old) != len(now):
            yield f"the {stream} stream has another length after cleaning"
        elif any((a != b) != (a in labels) for a, b in zip(old, now, strict=True)):
            yield f"cleaning changed other tokens of the {stream} stream than the junk's"
        if labels & set(now):
            yield f"the {stream} stream still holds junk"
    if configuration.split:
        held_out = sources.get("valid", set()) | sources.get("test", set())
        if sources["train"] & held_out - {0}:
            yield "cleaning mixed held-out text and train text"


def _tokens(configuration, folder):
    """Return each stream's windows, end to end. A pad id would be fed as 0, so there is none."""
    streams = megatron_side.windows(replace(configuration, pad_id=None), folder / "their-cache")
    return {
        stream: [token for window in windows for token in window["tokens"]]
        for stream, windows in streams.items()
    }
