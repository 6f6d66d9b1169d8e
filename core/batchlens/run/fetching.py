"""What reading a stream's windows takes from servers."""

import math

from batchlens.run.stream import Stream
from batchlens.storage.allowance import Cost

_TOKENS_IN_A_REQUEST = 2**21


def cost_of_windows(stream: Stream, count: int, are_scattered: bool = False) -> Cost:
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
    requests = windows
    if not (stream.window_length or are_scattered):  # Stored windows lie side by side.
        requests = math.ceil(tokens / _TOKENS_IN_A_REQUEST)
    return corpus.data.cost_of(tokens * corpus.dtype.itemsize, requests)
