"""The hits of one query as a table, with a row for each document."""

from itertools import pairwise

import numpy as np

from batchlens.analysis.find import Hit, HitGroup, Search
from batchlens.common.arrays import Array, ints
from batchlens.config.settings import STREAMS
from batchlens.corpus.protocol import Corpus
from batchlens.run.stream import NEVER
from batchlens.text.vocabulary import Vocabulary

_CONTEXT = 8
_READS_SHOWN = 20
_OFFSET_WIDTH, _READ_WIDTH = 11, 34
_CUT_CHARACTER = "\ufffd"


class HitTable:
    """The widths are fixed at the start, so that rows print as they come."""

    def __init__(self, search: Search) -> None:
        self._run, self._logged_until = search.run, search.logged_until
        self._is_read = search.run.plan.is_training_run
        corpora = search.corpora()
        self._corpus_width = max(len("corpus"), *(len(str(each.prefix)) for each in corpora))
        self._document_width = max(len("document"), *(len(str(len(each))) for each in corpora))
        self._held: list[Hit] = []
        """Those of the last document so far, which the next group may go on with."""
        self.documents = 0

    def take(self, hits: list[Hit]) -> list[str]:
        """Return the lines of the documents that are now complete. With no hits, all are."""
        lines = []
        if self._held and not (hits and hits[0].corpus is self._held[0].corpus):
            lines = self._lines(self._held)
            self._held = []
        if not hits:
            return lines
        hits = self._held + hits
        stop = len(hits)
        while stop and hits[stop - 1].document == hits[-1].document:
            stop -= 1
        self._held = hits[stop:]
        if stop:
            lines += self._lines(hits[:stop])
        return lines

    def _lines(self, hits: list[Hit]) -> list[str]:
        documents = ints([hit.document for hit in hits])
        is_first = np.diff(documents, prepend=-1) != 0
        starts = np.flatnonzero(is_first)
        firsts = [hits[start] for start in starts.tolist()]
        others = (np.diff(starts, append=len(hits)) - 1).tolist()
        texts = _contexts(hits[0].corpus, firsts, self._run.text.vocabulary)
        reads = self._reads(HitGroup(hits, self._logged_until), np.cumsum(is_first) - 1)
        lines = []
        if not self.documents:
            lines.append(self._row("corpus", "document", "offset", "read in", "text"))
        self.documents += len(firsts)
        prefix = str(hits[0].corpus.prefix)
        indent = " " * (self._corpus_width + self._document_width + _OFFSET_WIDTH + 8)
        for hit, more, text, said in zip(firsts, others, texts, reads, strict=True):
            offset = f"{hit.offset} (+{more})" if more else str(hit.offset)
            lines.append(self._row(prefix, str(hit.document), offset, said[0], text))
            for read in said[1:]:
                lines.append(indent + read)
        return lines

    def _row(self, corpus: str, document: str, offset: str, read: str, text: str) -> str:
        corpus = corpus.ljust(self._corpus_width)
        document = document.rjust(self._document_width)
        when = read.ljust(_READ_WIDTH) + "  " if self._is_read else ""
        return f"  {corpus}  {document}  {offset.rjust(_OFFSET_WIDTH)}  {when}{text}".rstrip()

    def _reads(self, group: HitGroup, document_of_hit: Array) -> list[list[str]]:
        """Return, for each document, the windows that held any of its hits."""
        rows, owners = group.rows, document_of_hit[group.owners]
        keys = [rows["sample"], rows["stream"], rows["iteration"], rows["stream"] > 0, owners]
        order = np.lexsort([~rows["whole"], *keys])
        is_new = np.zeros(len(order), bool)
        is_new[:1] = True
        for key in keys:
            is_new[1:] |= key[order][1:] != key[order][:-1]
        order = order[is_new]
        bounds = np.searchsorted(owners[order], np.arange(document_of_hit[-1] + 2))
        is_shown = np.arange(len(order)) - bounds[owners[order]] < _READS_SHOWN
        shown = rows[order[is_shown]]
        columns = (shown[name].tolist() for name in ("stream", "sample", "iteration", "whole"))
        phrases = list(map(self._read, *columns))
        reads = []
        start = 0
        for count in np.diff(bounds).tolist():
            stop = start + min(count, _READS_SHOWN)
            said = phrases[start:stop] or ["never read"]
            if count > _READS_SHOWN:
                said.append(f"and {count - _READS_SHOWN:,} more")
            reads.append(said)
            start = stop
        return reads

    def _read(self, stream: int, sample: int, iteration: int, whole: bool) -> str:
        name = f"{STREAMS[stream]} " if stream else ""
        window = f"sample {sample}" if whole else f"sample {sample}, in part"
        if iteration == NEVER:
            return name + window
        if self._logged_until is not None and iteration > self._logged_until:
            name = f"not reached: {name}"
        return f"{name}iteration {iteration} ({window})"


def _contexts(corpus: Corpus, hits: list[Hit], vocabulary: Vocabulary | None) -> list[str]:
    """Return a little before each match, its beginning, and a little after it."""
    documents = ints([hit.document for hit in hits])
    offsets = ints([hit.offset for hit in hits])
    matched = np.minimum(ints([hit.length for hit in hits]), 4 * _CONTEXT)
    starts = np.maximum(0, offsets - _CONTEXT)
    lengths = np.minimum(corpus.lengths_of(documents), offsets + matched + _CONTEXT) - starts
    tokens = corpus.gather(documents, starts, lengths)
    bounds = pairwise([0, *np.cumsum(lengths).tolist()])
    if not vocabulary:
        distinct, places = np.unique(tokens, return_inverse=True)
        ids = np.array(list(map(str, distinct.tolist())), object)[places].tolist()
        return [" ".join(ids[start:stop]) for start, stop in bounds]
    pieces = vocabulary.bytes_of(tokens)
    texts = (b"".join(pieces[start:stop]).decode(errors="replace") for start, stop in bounds)
    return [text.strip(_CUT_CHARACTER).replace("\n", r"\n") for text in texts]
