"""Whether the data is what the run assumes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from batchlens.analysis.provenance import provenance_of
from batchlens.analysis.verify import corpus_checks, token_checks, token_files
from batchlens.analysis.verify.corpus_checks import CheckedCorpus
from batchlens.analysis.verify.cost import announce_verifying
from batchlens.analysis.verify.inspection import inspect, vocabulary_size
from batchlens.analysis.verify.run_settings import (
    UNCHECKED,
    check_settings,
    describes_a_run,
    needs_all_settings,
)
from batchlens.common.ranks import Ranks
from batchlens.config import settings
from batchlens.config.missing import Missing, need
from batchlens.corpus.paths import index_path, is_absent
from batchlens.corpus.published import published_at
from batchlens.corpus.reader import check_holds_tokens, open_unchecked
from batchlens.corpus.token_file import TokenFile
from batchlens.errors import Damage, MissingCorpus, MissingSetting, SettingError
from batchlens.findings.codes import ERROR
from batchlens.findings.finding import Finding, relayed
from batchlens.run.run import Run
from batchlens.run.segment import Segment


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
    report = Verification()
    ranks = ranks or Ranks()
    segments = run.segments
    unreadable = [] if only else provenance_of(run.segment).of("unreadable")
    report.findings += unreadable
    prefixes = only or run.prefixes
    if not prefixes and not unreadable:
        if run.inputs.folders:
            raise run.inputs.ambiguity()
        if run.plan.is_training_run or describes_a_run(run):
            need(run.plan.streams["train"].corpora)  # It says why no corpus is known.
        raise MissingSetting("Name a corpus, a folder or a run to verify")
    problem = run.text.failure
    if problem:
        if settings.TOKENIZER in run.config:  # It was asked for, so a pipeline must not pass.
            raise SettingError(f"{settings.TOKENIZER.flag}: {problem}")
        report.unchecked.append(f"Ids against the tokenizer: {problem}")
    is_bare = bool(run.config.token_format)
    if prefixes and not is_bare and all(is_absent(index_path(prefix)) for prefix in prefixes):
        raise MissingCorpus(index_path(prefixes[0]))  # A wrong path, and nothing to check.
    announce_verifying(run, prefixes, full)
    opened = []
    for prefix in prefixes:
        on_corpus(report)
        check = _check_token_file if is_bare else _check_corpus
        opened.append(check(run, prefix, full, ranks, report))
    if not only and run.plan.is_training_run and not run.inputs.folders:
        report.findings += token_checks.differing_eods(report.corpora)
    if not only and all(opened):
        _check_run(run, report)
    if not only and run.plan.is_training_run and (not all(opened) or _lacks_data(segments)):
        report.unchecked.append("Epochs, overruns and index maps: mend the corpora first")
    report.findings = sorted(dict.fromkeys(report.findings), key=lambda f: f.severity != ERROR)
    report.unchecked = list(dict.fromkeys(report.unchecked))
    return report


def _lacks_data(segments: Sequence[Segment]) -> bool:
    datasets = (segment.stream().dataset_or_missing for segment in segments)
    return any(isinstance(each, Missing) and isinstance(each.error, Damage) for each in datasets)


def _check_run(run: Run, report: Verification) -> None:
    codes = {finding.code for finding in report.findings}
    for finding in check_settings(run):
        if finding.code == UNCHECKED:
            report.unchecked.append(f"The run's settings: {finding.what}")
            if not needs_all_settings(run):
                continue
        if finding.corpus or finding.code not in codes:  # Or a corpus's check has said it.
            report.findings.append(finding)


def _check_token_file(run: Run, path: Path, full: bool, ranks: Ranks, report: Verification) -> bool:
    try:
        file = run.open_corpus(path)
    except MissingCorpus as error:
        report.findings.append(relayed("missing-corpus", error.what).about(path))
        return False
    except Damage as error:
        report.findings.append(relayed(error.code, error).about(path))
        return False
    assert isinstance(file, TokenFile)
    size, files = vocabulary_size(run), len(run.prefixes)
    checked = ranks.by_leader(partial(token_files.inspect_file, file, size, full, files))
    report.corpora.append(checked)
    for check in (*token_files.CHECKS, *token_checks.CHECKS):
        report.findings += check(checked)
    return True


def _check_corpus(run: Run, prefix: Path, full: bool, ranks: Ranks, report: Verification) -> bool:
    """Add a corpus to the report, and return whether it could be opened at all."""
    try:
        corpus = open_unchecked(prefix)
        check_holds_tokens(corpus)
    except MissingCorpus as error:
        report.findings.append(relayed("missing-corpus", error.what).about(prefix))
        return False
    except Damage as error:
        report.findings.append(relayed(error.code, error).about(prefix))
        return False
    checked = inspect(run, corpus, full, ranks)
    if checked.dtype_is_guessed and not checked.vocabulary_size:
        report.unchecked.append(
            "The dtype that the trainer guesses: give --tokenizer or --vocab-size"
        )
    if published_at(prefix):
        report.unchecked.append(f"The index of {prefix}: only its size and its header are read")
    if not checked.scan:
        report.unchecked.append(f"The tokens of {prefix}: its index does not say where they are")
    report.corpora.append(checked)
    for check in (*corpus_checks.CHECKS, *token_checks.CHECKS):
        report.findings += check(checked)
    return True
