"""What reading a stream's windows takes from servers."""

import math

from batchlens.run.stream import Stream
from batchlens.run.window import TOKENS_AT_ONCE
from batchlens.storage.allowance import Cost


def cost_of_windows(stream: Stream, count: int, requests: int | None = None) -> Cost:
    """Return a bound on the bytes, and an estimate of the requests. Open one corpus at most."""
    dataset = stream.dataset
    remote = [n for n, part in enumerate(dataset.parts) if part.corpus.is_remote]
    if not remote:
        return Cost()
    share = sum(dataset.shares[n] for n in remote) / sum(dataset.shares)
    windows = math.ceil(count * share)
    corpus = dataset.parts[remote[0]].corpus
    width = stream.window_length or corpus.stored_tokens / max(1, len(corpus))
    tokens = math.ceil(windows * width)
    if len(dataset.parts) == 1:  # What is read twice is fetched once.
        tokens = min(tokens, corpus.stored_tokens)
    if requests is None and stream.window_length:
        requests = windows
    elif requests is None:  # Stored windows lie side by side.
        requests = math.ceil(tokens / TOKENS_AT_ONCE)
    return corpus.data.cost_of(tokens * corpus.dtype.itemsize, requests)
