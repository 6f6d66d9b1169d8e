"""Whether a tokenizer is the one that made a corpus, from a few small reads."""

import re

import numpy as np

from batchlens.common.arrays import ints
from batchlens.common.phrases import percent
from batchlens.corpus.eod import document_tails, infer_eod
from batchlens.corpus.even_sample import sample_tokens
from batchlens.corpus.protocol import Corpus
from batchlens.text.vocabulary import Vocabulary

_PART_OF_A_WORD = re.compile(r"\s?\w+")


def misfit(vocabulary: Vocabulary, corpus: Corpus) -> str | None:
    """Return why this is the wrong tokenizer, if many of the corpus's ids are unknown to it."""
    tokens = sample_tokens(corpus, places=8, length=512)
    strange = tokens[~vocabulary.knows(tokens) & (tokens >= 0)]
    if len(np.unique(strange)) < 32 or len(strange) < 0.05 * len(tokens):
        return None
    return (
        f"{percent(len(strange), len(tokens))} of the ids sampled from {corpus.name} are outside "
        f"the {len(vocabulary):,} ids of {vocabulary.name}"
    )


def doubt(vocabulary: Vocabulary, corpus: Corpus) -> str | None:
    """Return why this may be the wrong tokenizer, if it reads the corpus's EOD as a word."""
    tails, lengths = document_tails(corpus, most=8)
    endings = np.unique(tails[np.cumsum(lengths) - 1])
    if len(endings) != 1 or endings[0] == vocabulary.eod_id:
        return None
    text = vocabulary.decode(ints(endings))
    if not _PART_OF_A_WORD.fullmatch(text) or infer_eod(corpus) != endings[0]:
        return None
    return f"the documents of {corpus.name} end in id {endings[0]}, which it reads as {text!r}"
