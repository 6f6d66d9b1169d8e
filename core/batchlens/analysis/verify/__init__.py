"""Whether the data is what the run assumes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from batchlens.analysis.provenance import provenance_of
from batchlens.analysis.verify import corpus_checks, run_checks
from batchlens.analysis.verify.corpus_checks import CheckedCorpus
from batchlens.analysis.verify.findings import ERROR, Finding
from batchlens.analysis.verify.token_scan import Scanner
from batchlens.common.arrays import ints
from batchlens.common.ranks import Ranks
from batchlens.config import settings
from batchlens.config.missing import known, need
from batchlens.corpus.bos import bos_in_use
from batchlens.corpus.eod import infer_eod
from batchlens.corpus.reader import open_unchecked
from batchlens.corpus.survey import survey
from batchlens.errors import Damage, MissingSetting, SettingError
from batchlens.run.run import Run

_COULD_BE_SPECIAL = re.compile(r"<.+>|\[.+\]|\d+")  # The NullTokenizer spells every id in digits.


@dataclass
class Verification:
    corpora: list[CheckedCorpus] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """What was left out, and why."""

    @property
    def ok(self) -> bool:
        return all(finding.severity != ERROR for finding in self.findings)


def verify(
    run: Run,
    full: bool = False,
    ranks: Ranks | None = None,
    only: Sequence[Path] | None = None,
    on_corpus: Callable[[Verification], object] = lambda _: None,
) -> Verification:
    """Check the run and all its corpora, or `only` some. `on_corpus` sees the report grow."""
    report, ranks = Verification(), ranks or Ranks()
    views = run.views()
    readers: dict[Path, Run] = {}
    for view in (run, *views):
        readers |= {prefix: view for prefix in view.prefixes if prefix not in readers}
    unreadable = [] if only else provenance_of(run).unreadable
    report.findings += (Finding("unreadable", why) for why in unreadable)
    if not (prefixes := only or list(readers)) and not unreadable:
        if run.inputs.folders:
            raise run.inputs.ambiguity()
        if run.plan.is_training_run:
            need(run.plan.streams["train"].corpora)  # It says why no corpus is known.
        raise MissingSetting("Name a corpus, a folder or a run to verify")
    if problem := run.text.failure:
        if settings.TOKENIZER in run.config:  # It was asked for, so a pipeline must not pass.
            raise SettingError(f"{settings.TOKENIZER.flag}: {problem}")
        report.unchecked.append(f"Ids against the tokenizer: {problem}")
    opened = []
    for prefix in prefixes:
        on_corpus(report)
        opened.append(_check_corpus(readers.get(prefix, run), prefix, full, ranks, report))
    if not only and run.plan.is_training_run and not run.inputs.folders:
        report.findings += corpus_checks.differing_eods(report.corpora)
    if not only and all(opened):
        _check_run(views, report)
    report.findings = sorted(dict.fromkeys(report.findings), key=lambda f: f.severity != ERROR)
    report.unchecked = list(dict.fromkeys(report.unchecked))
    return report


def _check_run(views: Sequence[Run], report: Verification) -> None:
    checks: list[Callable[[], Iterator[Finding]]] = [partial(run_checks.listed_twice, views)]
    if not any(view.plan.undecided for view in views):
        checks += [partial(check, view) for view in views for check in run_checks.CHECKS]
        checks += [partial(check, views) for check in run_checks.WHOLE_RUN_CHECKS]
    elif any(views[0].config.states(s) for s in (settings.TRAIN_ITERS, settings.TRAIN_SAMPLES)):
        report.unchecked.append("The run's settings: give --trainer")
    for check in checks:
        try:
            report.findings += check()
        except MissingSetting as error:
            report.unchecked.append(f"The run's settings: {error}")
        except Damage as error:
            if not any(finding.code == error.code for finding in report.findings):
                report.findings.append(Finding(error.code, str(error)))


def _check_corpus(run: Run, prefix: Path, full: bool, ranks: Ranks, report: Verification) -> bool:
    """Returns whether the corpus could be opened at all."""
    try:
        corpus = open_unchecked(prefix)
        if corpus.dtype.kind == "f":
            raise Damage("bad-header", f"{prefix} holds {corpus.dtype} numbers, not tokens")
    except Damage as error:
        report.findings.append(Finding(error.code, str(error), prefix))
        return False

    found, vocabulary = ranks.by_leader(lambda: survey(corpus.index)), run.text.tokenizer
    checked = CheckedCorpus(
        corpus, found, run.config.known(settings.SEQ_LENGTH), _vocabulary_size(run)
    )
    checked.table_is_checked = run.plan.checks_document_table
    checked.dtype_is_guessed = settings.SEQUENCE_COUNTS in run.config
    if checked.dtype_is_guessed and not checked.vocabulary_size:
        report.unchecked.append(
            "The dtype that the trainer guesses: give --tokenizer or --vocab-size"
        )
    locatable = not (found.negative or found.misplaced) and found.tokens == corpus.stored_tokens
    checked.likely_eod = infer_eod(corpus) if locatable else None
    checked.preshuffled = _is_preshuffled(run, checked)
    checked.eod_id = run.config.known(settings.EOD_ID)
    if checked.eod_id is None:
        checked.eod_id = vocabulary.eod_id if vocabulary else None
    if checked.eod_id is None and not checked.preshuffled:
        checked.eod_id, checked.eod_inferred = checked.likely_eod, True
    if locatable:
        by_table = not (found.table_fault or found.table_is_zero or found.one_sequence_each)
        _find_bos(run, checked, by_table)
        scanner = Scanner(corpus, checked.eod_id, checked.vocabulary_size, by_table, checked.bos_id)
        checked.scan, checked.duplicates = scanner.scan(full, ranks)
    else:
        report.unchecked.append(f"The tokens of {prefix}: its index does not say where they are")
    report.corpora.append(checked)
    report.findings += (finding for check in corpus_checks.CHECKS for finding in check(checked))
    return True


def _find_bos(run: Run, checked: CheckedCorpus, by_table: bool) -> None:
    corpus, vocabulary = checked.corpus, run.text.tokenizer
    if checked.preshuffled or sum(map(len, corpus.readable())) < corpus.stored_tokens:
        return
    named = vocabulary.bos_id if vocabulary else None
    bos_id = bos_in_use(corpus, named, by_table)
    if bos_id is None or bos_id == checked.eod_id:  # The checks of the EOD speak of that one.
        return
    if (
        named is None
        and vocabulary
        and not _COULD_BE_SPECIAL.fullmatch(vocabulary.decode(ints([bos_id])))
    ):
        return
    checked.bos_id, checked.bos_inferred = bos_id, named is None


def _vocabulary_size(run: Run) -> int | None:
    stated, vocabulary = run.config.known(settings.VOCAB_SIZE), run.text.tokenizer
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
