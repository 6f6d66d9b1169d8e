"""What `verify` found, as the dicts and lists of its JSON."""

from collections import Counter
from typing import Any

from batchlens.analysis.verify import Verification
from batchlens.analysis.verify.corpus_checks import CheckedCorpus
from batchlens.corpus.survey import Survey

PERCENTILES = (1, 10, 50, 90, 99, 100)


def as_dict(report: Verification) -> dict[str, Any]:
    return {
        "ok": report.ok,
        "findings": [
            {
                "code": f.code,
                "severity": f.severity,
                "message": f.message,
                "corpus": f.corpus and str(f.corpus),
                "count": f.count,
                "documents": list(f.documents),
                "iteration": f.iteration,
            }
            for f in report.findings
        ],
        "corpora": list(map(_corpus_as_dict, report.corpora)),
        "unchecked": report.unchecked,
    }


def _corpus_as_dict(checked: CheckedCorpus) -> dict[str, Any]:
    survey, scan = checked.survey, checked.scan
    return {
        "path": str(checked.corpus.prefix),
        "documents": checked.documents,
        "tokens": survey.tokens,
        "tokens_read": scan.tokens if scan else 0,
        "preshuffled": checked.preshuffled,
        "eod_id": checked.eod_id,
        "eod_inferred": checked.eod_inferred,
        "bos_id": checked.bos_id,
        "documents_compared": checked.duplicates.compared,
        "eod_share": 1 - scan.unended.count / scan.documents if scan and scan.documents else None,
        "length_percentiles": {
            str(p): survey.percentile(p / 100) for p in PERCENTILES if survey.lengths
        },
        "length_histogram": [
            {"from": r.start, "to": r.stop - 1, "documents": n} for r, n in histogram(survey)
        ],
    }


def histogram(survey: Survey) -> list[tuple[range, int]]:
    """Return the number of documents by length, in powers of two."""
    by_bits: Counter[int] = Counter()
    for length, count in survey.lengths.items():
        by_bits[length.bit_length()] += count
    every = range(min(by_bits, default=0), max(by_bits, default=-1) + 1)
    return [(range(2**bits // 2, 2**bits), by_bits[bits]) for bits in every]
