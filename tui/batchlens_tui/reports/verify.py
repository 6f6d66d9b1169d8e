"""What `verify` saw, in words."""

from collections.abc import Iterator

from batchlens.analysis.verify import Verification
from batchlens.analysis.verify.corpus_checks import CheckedCorpus
from batchlens.analysis.verify.duplicates import SHORTEST
from batchlens.analysis.verify.plain_data import PERCENTILES, histogram
from batchlens.analysis.verify.token_scan import TokenScan
from batchlens.common.phrases import brief, counted, percent
from batchlens.corpus.published import published_at
from batchlens.corpus.survey import Survey
from batchlens.findings.codes import ERROR

_BAR = 30


def verdict(report: Verification) -> str:
    errors = sum(finding.severity == ERROR for finding in report.findings)
    warnings = counted(len(report.findings) - errors, "warning")
    if errors:
        return f"{counted(errors, 'error')}, {warnings}."
    return f"No errors, {warnings}."


def describe(checked: CheckedCorpus, with_histogram: bool = True) -> Iterator[str]:
    survey = checked.survey
    count = checked.documents
    noun = "window" if checked.preshuffled else "document"
    size = counted(count, noun)
    has_index = checked.corpus.document_count is not None
    if checked.is_sampled and not has_index:
        size = f"About {size}"
    if checked.corpus.split_into_sentences and not survey.table_fault:
        documents = counted(checked.indexed.index.table.length - 1, "document")
        size = f"{documents} in {count:,} sequences (the lengths below are of sequences)"
    yield f"{size}, {brief(survey.tokens)} tokens, {checked.corpus.dtype}"
    if checked.scan:
        yield _coverage(checked.scan, checked)
        yield _eods(checked.scan, checked)
        if not (checked.preshuffled or checked.scan.labels):
            compared = counted(checked.duplicates.compared, "document")
            yield f"Looked for copies among {compared} of {SHORTEST} tokens or more"
    if survey.uniform_length is not None:
        yield f"Every {noun} has {survey.uniform_length:,} tokens"
    elif survey.lengths:
        yield _percentiles(survey)
        if with_histogram:
            yield from _bars(histogram(survey))
    if checked.seq_length and checked.cut_share is not None:
        longer = sum(n for length, n in survey.lengths.items() if length > checked.seq_length + 1)
        yield (
            f"{percent(longer, count)} are longer than a window of {checked.seq_length}+1 tokens, "
            f"and packing cuts about {percent(checked.cut_share)}"
        )


def _coverage(scan: TokenScan, checked: CheckedCorpus) -> str:
    index = "the whole index and "
    if checked.corpus.document_count is None:
        index = ""
    elif published_at(checked.corpus.prefix):
        index = "the index's header and "
    if scan.tokens == checked.survey.tokens:
        return f"Read {index}every token"
    share = percent(scan.tokens, checked.survey.tokens)
    return f"Read {index}an even sample of {share} of the tokens (--full reads them all)"


def _eods(scan: TokenScan, checked: CheckedCorpus) -> str:
    if not scan.documents:
        return "No document ends in what was read"
    if checked.eod_id is None:
        return "The EOD id is not known: give --eod-id or --tokenizer"
    if checked.corpus.document_count is None:
        return f"{checked.eod} occurs {counted(scan.eods, 'time')} in what was read"
    if checked.preshuffled:
        holding = percent(min(scan.documents_with_eod, scan.documents), scan.documents)
        return (
            f"{checked.eod}: {scan.eods / scan.documents:.2f} per window, and {holding} "
            "of the windows read hold one"
        )
    ended = percent(scan.documents - scan.unended.count, scan.documents)
    return f"{checked.eod} ends {ended} of the documents read"


def _percentiles(survey: Survey) -> str:
    sampling = f" (of one in {survey.every})" if survey.every > 1 else ""
    names = {p: "max" if p == 100 else f"p{p}" for p in PERCENTILES}
    figures = (f"{name} {survey.percentile(p / 100):,}" for p, name in names.items())
    return f"Lengths{sampling}: {', '.join(figures)}"


def _bars(bins: list[tuple[range, int]]) -> Iterator[str]:
    tallest = max(documents for _, documents in bins)
    for lengths, documents in bins:
        bar = "█" * -(-_BAR * documents // tallest)
        yield f"{lengths.start:>11,} to {lengths.stop - 1:<9,} {documents:>11,} {bar}".rstrip()
