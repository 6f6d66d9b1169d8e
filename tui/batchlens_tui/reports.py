"""Wording that the commands and the app share."""

import math
from collections import Counter
from collections.abc import Iterator

from batchlens.analysis.find import Hit, Sighting
from batchlens.analysis.triage import Triage
from batchlens.analysis.verify import Report
from batchlens.analysis.verify.corpus_checks import Subject
from batchlens.analysis.verify.findings import ERROR
from batchlens.arrays import ints
from batchlens.corpus.survey import Survey
from batchlens.phrases import brief, counted, listed, percent
from batchlens.sources.training_log import Lines
from batchlens.text.vocabulary import Vocabulary

PERCENTILES = (1, 10, 50, 90, 99, 100)
_BAR = 30
_CONTEXT = 8


def histogram(survey: Survey) -> list[tuple[range, int]]:
    """Documents by length, in powers of two."""
    by_bits: Counter[int] = Counter()
    for length, count in survey.lengths.items():
        by_bits[length.bit_length()] += count
    every = range(min(by_bits, default=0), max(by_bits, default=-1) + 1)
    return [(range(2**bits // 2, 2**bits), by_bits[bits]) for bits in every]


def describe(subject: Subject, with_histogram: bool) -> Iterator[str]:
    survey, scan, count = subject.survey, subject.scan, len(subject.corpus)
    noun = "window" if subject.preshuffled else "document"
    yield f"{counted(count, noun)}, {brief(survey.tokens)} tokens, {subject.corpus.dtype}"
    if scan:
        sample = (
            f"an even sample of {percent(scan.tokens, survey.tokens)} of the tokens (--full reads "
            "all that are here)"
        )
        yield (
            f"Read the whole index and {'every token' if scan.tokens == survey.tokens else sample}"
        )
        yield _eods(subject)
    if survey.uniform_length is not None:
        yield f"Every {noun} has {survey.uniform_length:,} tokens"
    elif survey.lengths:
        yield f"Lengths{f' (from every {survey.every}th)' * (survey.every > 1)}: " + ", ".join(
            f"{'max' if p == 100 else f'p{p}'} {survey.percentile(p / 100):,}" for p in PERCENTILES
        )
        bars = histogram(survey) if with_histogram else []
        for lengths, documents in bars:
            bar = "█" * -(-_BAR * documents // max(n for _, n in bars))
            yield f"{lengths.start:>11,} to {lengths.stop - 1:<9,} {documents:>11,} {bar}".rstrip()
    if (window := subject.seq_length) and count and not subject.preshuffled:
        longer = sum(n for length, n in survey.lengths.items() if length > window + 1)
        cut = sum(n * min(1, max(0, length - 2) / window) for length, n in survey.lengths.items())
        yield (
            f"{percent(longer, count)} are longer than a window of {window}+1; packed, about "
            f"{percent(cut, count)} are cut"
        )


def _eods(subject: Subject) -> str:
    scan = subject.scan
    if not scan or not scan.documents:
        return "No document ends in what was read"
    if subject.eod_id is None:
        return "The EOD id is not known: give --eod-id or --tokenizer"
    if subject.preshuffled:
        holding = percent(min(scan.documents_with_eod, scan.documents), scan.documents)
        return (
            f"{subject.eod_phrase}: {scan.eods / scan.documents:.2f} a window; {holding} of the "
            "windows read hold one"
        )
    return (
        f"{subject.eod_phrase} ends "
        f"{percent(scan.documents - scan.unended.count, scan.documents)} of the documents read"
    )


def verdict(report: Report) -> str:
    errors = sum(finding.severity == ERROR for finding in report.findings)
    warnings = counted(len(report.findings) - errors, "warning")
    return f"{counted(errors, 'error')}, {warnings}." if errors else f"No errors, {warnings}."


def triage_verdict(result: Triage) -> str:
    examined = counted(result.examined, "window")
    if not result.suspects:
        return f"Nothing unusual in {examined}. The cause is probably not in this data."
    found = (
        f"{counted(len(result.suspects), 'suspect')} in {examined} "
        f"({percent(len(result.suspects), result.examined)}"
    )
    found += f"; {percent(result.background)} across these corpora)."
    if result.iterations and not result.standing_out:
        return f"Nothing unusual for this data: {found}"
    return f"{found} A suspect is a lead, not a proven cause."


def loss_at(curve: Lines | None, iteration: int) -> str:
    """Empty if the log has no figure for this very iteration."""
    place = int(curve.iteration.searchsorted(iteration)) if curve else 0
    if (
        not curve
        or iteration not in curve.iteration[place : place + 1]
        or math.isnan(loss := curve.loss[place])
    ):
        return ""
    return f"{loss:.3f}" if math.isfinite(loss) else "NaN"


def context_of(hit: Hit, vocabulary: Vocabulary | None) -> tuple[str, str, str]:
    """A little before the match, its beginning, and a little after it."""
    length = hit.corpus.index.lengths[hit.document]
    matched = min(hit.length, 4 * _CONTEXT)
    start, stop = max(0, hit.offset - _CONTEXT), min(length, hit.offset + matched + _CONTEXT)
    tokens = hit.corpus.gather(ints([hit.document]), ints([start]), ints([stop - start]))
    pieces = vocabulary.pieces(tokens) if vocabulary else [f"{token} " for token in tokens]
    first, last = hit.offset - start, hit.offset - start + matched
    return "".join(pieces[:first]), "".join(pieces[first:last]), "".join(pieces[last:])


def sightings(seen: list[Sighting], most: int) -> str:
    def one(sighting: Sighting) -> str:
        stream = "" if sighting.stream == "train" else f"{sighting.stream} "
        sample = f"sample {sighting.sample}{'' if sighting.whole else ', in part'}"
        return (
            f"{stream}{sample}"
            if sighting.iteration is None
            else f"{stream}iteration {sighting.iteration} ({sample})"
        )

    return listed(map(one, seen), most)
