"""Reading one corpus's index and tokens for all that the checks need to know."""

import re

from batchlens.analysis.verify.corpus_checks import CheckedCorpus
from batchlens.analysis.verify.token_scan import Scanner
from batchlens.common.arrays import ints
from batchlens.common.ranks import Ranks
from batchlens.config import settings
from batchlens.config.missing import known
from batchlens.corpus.bos import bos_in_use
from batchlens.corpus.eod import infer_eod
from batchlens.corpus.reader import IndexedCorpus
from batchlens.corpus.survey import survey
from batchlens.run.run import Run

_COULD_BE_SPECIAL = re.compile(r"<.+>|\[.+\]|\d+")  # The NullTokenizer spells every id in digits.


def inspect(run: Run, corpus: IndexedCorpus, full: bool, ranks: Ranks) -> CheckedCorpus:
    found = ranks.by_leader(lambda: survey(corpus.index))
    vocabulary = run.text.tokenizer
    checked = CheckedCorpus(
        corpus,
        found,
        seq_length=run.config.known(settings.SEQ_LENGTH),
        vocabulary_size=vocabulary_size(run),
        eod_id=run.config.known(settings.EOD_ID),
        table_is_checked=run.plan.checks_document_table,
        dtype_is_guessed=settings.SEQUENCE_COUNTS in run.config,
    )
    locatable = not (found.negative or found.misplaced) and found.tokens == corpus.stored_tokens
    checked.likely_eod = infer_eod(corpus) if locatable else None
    checked.preshuffled = _is_preshuffled(run, checked)
    if checked.eod_id is None and vocabulary:
        checked.eod_id = vocabulary.eod_id
    if checked.eod_id is None and not checked.preshuffled:
        checked.eod_id, checked.eod_inferred = checked.likely_eod, True
    if locatable:
        by_table = found.has_table and not found.one_sequence_each
        _find_bos(run, checked, by_table)
        scanner = Scanner(corpus, checked.eod_id, checked.vocabulary_size, by_table, checked.bos_id)
        checked.scan, checked.duplicates = scanner.scan(full, ranks)
    return checked


def _find_bos(run: Run, checked: CheckedCorpus, by_table: bool) -> None:
    corpus, vocabulary = checked.indexed, run.text.tokenizer
    if checked.preshuffled or sum(map(len, corpus.readable())) < corpus.stored_tokens:
        return
    named = vocabulary.bos_id if vocabulary else None
    bos_id = bos_in_use(corpus, named, checked.eod_id, by_table)
    if bos_id is None or bos_id == checked.eod_id:  # The checks of the EOD speak of that one.
        return
    text = vocabulary.decode(ints([bos_id])) if vocabulary and named is None else None
    if text is None or _COULD_BE_SPECIAL.fullmatch(text):
        checked.bos_id, checked.bos_inferred = bos_id, named is None


def vocabulary_size(run: Run) -> int | None:
    stated = run.config.known(settings.VOCAB_SIZE)
    vocabulary = run.text.tokenizer
    # With a tokenizer type, --vocab-size is the trainer's flag, and the tokenizer may add to it.
    if vocabulary and (not stated or run.config.states(settings.TOKENIZER_TYPE)):
        return len(vocabulary)
    return stated


def _is_preshuffled(run: Run, checked: CheckedCorpus) -> bool:
    if run.plan.trainer:
        packing = known(run.plan.streams["train"].packing)
        return bool(packing and not packing.shuffles)
    count = len(checked.corpus)
    usual = max(checked.survey.lengths.values(), default=0)
    some_may_be_odd = checked.seq_length or checked.survey.table_is_zero
    alike = usual > 1 and usual >= (0.9 * count if some_may_be_odd else count)
    # Documents of one length that each end in an EOD are still documents.
    return alike and (checked.survey.table_is_zero or checked.likely_eod is None)
