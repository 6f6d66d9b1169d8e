"""Writing the new corpus. It is checked under a temporary name, and appears only if it is right."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from batchlens.common.phrases import counted
from batchlens.corpus import output
from batchlens.corpus.copy_checks import announce_copying, survey_for_copying
from batchlens.corpus.index import read_index
from batchlens.corpus.reader import IndexedCorpus
from batchlens.corpus.repair import repair_command
from batchlens.errors import DataError
from batchlens.storage.local import File


@dataclass(frozen=True)
class Cleaned:
    prefix: Path
    documents: int
    """In the new corpus."""
    junk_documents: int
    junk_tokens: int


def check_sound(corpus: IndexedCorpus) -> None:
    announce_copying("Cleaning", [corpus])
    found = survey_for_copying(corpus, "clean")
    if found.misplaced:
        raise DataError(
            f"{corpus.prefix} has {counted(found.misplaced.count, 'wrong offset')}. Repair it "
            f"first: {repair_command(corpus.prefix)}"
        )


@contextmanager
def new_corpus(
    outputs: list[Path], size: int, is_right: Callable[[IndexedCorpus], bool]
) -> Iterator[tuple[int, int]]:
    """Yield the descriptors of the `.bin` and the `.idx`."""
    output.check_space(outputs[0].parent, size)
    with output.staged(outputs) as (data_name, index_name):
        with data_name.open("xb", buffering=0) as data, index_name.open("xb", buffering=0) as index:
            yield data.fileno(), index.fileno()
        written = IndexedCorpus(outputs[0].with_suffix(""), read_index(index_name), File(data_name))
        if not is_right(written):
            raise DataError(
                f"{outputs[0]} did not read back as it was written, so it was not kept. Check "
                "the disk, and that nothing else is changing the corpus"
            )
