"""A new corpus without some of a corpus's documents. The original is only read."""

from pathlib import Path

from batchlens.clean.new_corpus import Cleaned
from batchlens.clean.removal import remove
from batchlens.clean.replacement import replace_junk
from batchlens.clean.splits import listings_of, split_bounds
from batchlens.common.arrays import Ints
from batchlens.common.phrases import listed
from batchlens.common.progress import note
from batchlens.corpus import output
from batchlens.corpus.paths import data_path, index_path
from batchlens.corpus.reader import IndexedCorpus
from batchlens.errors import SettingError
from batchlens.run.run import Run
from batchlens.storage.urls import is_url


def clean(
    run: Run, corpus: IndexedCorpus, junk: Ints, new_prefix: Path, keep_order: bool, force: bool
) -> Cleaned:
    """`junk` is ascending, and has no number twice. The run may be the corpus alone."""
    if corpus.data.is_remote or is_url(new_prefix):
        raise SettingError(
            "Cleaning copies a whole corpus, so both must be on a local disk. Download the .bin "
            "and the .idx first, and name the copy with --path-map"
        )
    inputs = output.files_of(corpus)
    for prefix in run.prefixes:
        inputs += [index_path(prefix), data_path(prefix)]
    outputs = output.corpus_outputs(new_prefix)
    output.check_outputs(outputs, inputs, force)

    listings = listings_of(run, corpus.prefix)
    if any(each.labels for each in listings):
        raise SettingError(
            f"The run reads labels with {corpus.prefix}, which would not fit the new corpus. "
            "Without naming the run, remove the same documents from both"
        )
    if not keep_order:
        return remove(corpus, junk, outputs)
    if run.plan.is_training_run and not listings:
        raise SettingError(
            f"The run does not read {corpus.prefix}, but {listed(run.prefixes, 3)}. If the data "
            "has moved, give --path-map OLD=NEW"
        )
    bounds = split_bounds(run, corpus.prefix, len(corpus))
    if bounds is None:
        note(
            "The split is not known, so the other text comes from the nearest documents before "
            "each one. To draw it from the whole split, name the run too or give --split"
        )
    return replace_junk(run, corpus, junk, bounds, outputs)
