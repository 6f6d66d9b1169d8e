"""The flags and first steps of the commands that work on some documents of one corpus."""

from dataclasses import replace
from pathlib import Path

from batchlens.analysis.document_lists import read_documents
from batchlens.config.config import Config, Setting
from batchlens.config.kinds import several, texts, whole_number
from batchlens.config.missing import need
from batchlens.corpus.paths import is_corpus, prefix_of
from batchlens.corpus.reader import IndexedCorpus
from batchlens.errors import RangeError, SettingError
from batchlens.run.corpus_names import NEEDS_AN_INDEX, corpus_named, indexed_corpus
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens_tui.commands import shared


def _numbers(word: str) -> list[int]:
    """Only a space separates numbers, because batchlens prints 7366 as 7,366."""
    try:
        return [whole_number(each.rstrip(",")) for each in word.split()]
    except ValueError as error:
        raise ValueError(f"{error}. Put spaces between the numbers") from None


DOCUMENT = Setting(
    "document",
    replace(several("N", _numbers, r"[\d_, ]+"), repeats=True),
    "the documents' numbers, counted from 0",
)
DOCUMENTS = Setting(
    "documents", texts("FILE"), "a number on each line, or the JSON of marks, triage or find"
)
FLAGS = (DOCUMENT, DOCUMENTS, shared.CORPUS)


def open_corpus_and_run(arguments: Arguments) -> tuple[IndexedCorpus, Run]:
    """A corpus named beside a run picks one of its corpora, and does not replace them."""
    options = arguments.options
    if DOCUMENT not in options and DOCUMENTS not in options:
        raise SettingError("Say which documents: --document N... or --documents FILE")
    corpora = [word for word in arguments.sources if is_corpus(word)]
    if len(set(map(prefix_of, corpora))) > 1 or (corpora and shared.CORPUS in options):
        raise SettingError("Name only one corpus: a document's number belongs to it")
    if corpora:
        others = tuple(word for word in arguments.sources if word not in corpora)
        run = Run(Inputs.read(replace(arguments, sources=others)))
        if not run.prefixes:
            run = Run(Inputs.read(arguments))
        prefix = prefix_of(corpora[0])
    else:
        run = Run(Inputs.read(arguments))
        if not run.prefixes and arguments.sources:
            need(run.plan.undecided)
        if run.config.token_format:
            raise SettingError(f"This run's files hold bare tokens, and {NEEDS_AN_INDEX}")
        prefix = corpus_named(run, options[shared.CORPUS])
    return indexed_corpus(run, prefix), run


def documents_asked(options: Config, corpus: IndexedCorpus) -> list[int]:
    """Return each once, ascending."""
    documents = {number for some in options[DOCUMENT] or () for number in some}
    for name in options[DOCUMENTS] or ():
        path = Path("/dev/stdin" if name == "-" else name).expanduser()
        documents.update(read_documents(path, corpus.prefix))
    if not documents:
        raise SettingError("--document needs at least one number")
    if max(documents) >= len(corpus):
        raise RangeError(
            f"There is no document {max(documents):,}: {corpus.prefix} has documents 0 to "
            f"{len(corpus) - 1:,}"
        )
    return sorted(documents)
