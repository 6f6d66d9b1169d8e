"""Stating what checking some corpora will fetch, before any of them is read."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from batchlens.analysis.verify.token_files import cost_of_file
from batchlens.analysis.verify.token_scan import cost_of_scan
from batchlens.corpus.columns import CHUNK
from batchlens.corpus.published import published_at
from batchlens.corpus.reader import open_unchecked
from batchlens.errors import Damage, MissingCorpus
from batchlens.run.run import Run
from batchlens.storage.allowance import Cost, announce, total_of
from batchlens.storage.location import side_by_side
from batchlens.storage.urls import is_url


def announce_verifying(run: Run, prefixes: Sequence[Path], full: bool) -> None:
    def cost_of(prefix: Path) -> Cost:
        try:
            if run.config.token_format:
                return cost_of_file(run.open_corpus(prefix), full, len(run.prefixes))
            return total_of(_costs(prefix, full))
        except (Damage, MissingCorpus):  # The report will have it.
            return Cost()

    remote = list(filter(is_url, prefixes))
    announce("Verifying", side_by_side(cost_of, remote, len(remote)))


def _costs(prefix: Path, full: bool) -> Iterator[Cost]:
    corpus = open_unchecked(prefix)
    yield cost_of_scan(corpus, full)
    if not published_at(prefix):
        yield corpus.index.file.cost_of_scan(CHUNK)
