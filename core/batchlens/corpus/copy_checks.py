"""What merge and clean do before they copy a corpus."""

from collections.abc import Sequence

from batchlens.corpus.paths import index_path
from batchlens.corpus.reader import IndexedCorpus, size_mismatch
from batchlens.corpus.repair import doubt_about_lengths, repair_command
from batchlens.corpus.shards import Shards
from batchlens.corpus.survey import Survey, survey
from batchlens.errors import DataError
from batchlens.storage.allowance import announce


def announce_copying(work: str, corpora: Sequence[IndexedCorpus]) -> None:
    files = (file for corpus in corpora for file in (corpus.index.file, corpus.data))
    announce(work, (file.cost_of_scan(file.size or 1) for file in files))


def survey_for_copying(corpus: IndexedCorpus, command: str) -> Survey:
    """Refuse a corpus whose faults a copy would inherit, or hide."""
    if isinstance(corpus.data, Shards) and corpus.data.missing:
        raise DataError(f"{corpus.data.missing[0]} is missing: download it")
    found = survey(corpus.index)
    if found.negative:
        raise corpus.index.negative_length(found.negative.first[0])
    needed = found.tokens * corpus.dtype.itemsize
    if corpus.bytes_on_disk != needed:
        raise size_mismatch(corpus, needed)
    if found.table_fault or (found.table_is_zero and found.uniform_length is None):
        raise damaged_table(corpus, found.table_fault)
    doubt = doubt_about_lengths(corpus, found)
    if doubt:
        raise DataError(f"Cannot {command}: {doubt}. Copy or preprocess that corpus again")
    return found


def damaged_table(corpus: IndexedCorpus, fault: str | None) -> DataError:
    command = repair_command(corpus.prefix) + ("" if fault else " --one-document-per-sequence")
    return DataError(
        f"The document table of {index_path(corpus.prefix)} {fault or 'is just a zero'}. Repair it "
        f"first: {command}"
    )
