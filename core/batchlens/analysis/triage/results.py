"""What a triage finds, as plain values."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from batchlens.analysis.triage.skip_flag import NO_SKIP, Skip, skip_for
from batchlens.common.phrases import counted
from batchlens.corpus.protocol import Corpus
from batchlens.run.run import Run


@dataclass(frozen=True)
class Reason:
    code: str
    message: str
    score: float
    """About the number of digits of N, if one window in N is as extreme in this way."""
    span: range
    shown_from: int
    """Where in the window an excerpt should begin, to show what the message names."""


@dataclass(frozen=True)
class Frequency:
    """How often the run holds windows like some of the range's."""

    alike: int
    others: int
    """The windows that they were compared with."""
    batch_size: int | None
    found: int = 0
    among: int = 0
    """If the verdict rests on them: how many such windows were found, and among how many."""

    def __str__(self) -> str:
        return self.in_words("it")

    def in_words(self, pronoun: str) -> str:
        if not self.others:
            return "the run has no other windows to compare with"
        if not self.alike:
            return f"none like {pronoun} in {counted(self.others, 'other window')}"
        if self.found > 1:
            expected = self.alike / self.others * self.among
            by_chance = f"{expected:.0f}" if expected >= 10 else f"{expected:.2g}"
            return f"chance would put {by_chance} such windows there, not {self.found:,}"
        if self.found:
            return f"only 1 window in {round(self.others / self.alike):,} is this extreme"
        if not self.batch_size:
            return f"about 1 window in {round(self.others / self.alike):,} is this extreme"
        every = self.others / self.alike / self.batch_size
        if every >= 1.5:
            return f"windows this extreme come about every {round(every):,} iterations"
        return f"a batch holds about {counted(round(1 / every), 'window')} this extreme"


@dataclass(frozen=True)
class Suspect:
    sample: int
    iteration: int | None
    corpus: Corpus
    document: int
    """The one that its first reason points into."""
    reasons: list[Reason]
    score: float
    frequency: Frequency
    stands_out: bool
    """Whether the verdict rests on it. The others are only the oddest of the range."""

    def as_dict(self) -> dict[str, object]:
        return {
            "sample": self.sample,
            "iteration": self.iteration,
            "score": round(self.score, 3),
            "corpus": str(self.corpus.prefix),
            "document": self.document,
            "reasons": [
                {"code": r.code, "message": r.message, "span": [r.span.start, r.span.stop]}
                for r in self.reasons
            ],
            "stands_out": self.stands_out,
            "alike": self.frequency.alike,
            "frequency": str(self.frequency),
        }


@dataclass(frozen=True)
class Evidence:
    """One reason for the verdict: some windows that chance does not explain."""

    code: str
    iterations: list[int]
    samples: list[int]
    among: int
    """The windows examined in their batch, or in the range if they are spread over it."""
    frequency: Frequency

    def __str__(self) -> str:
        where = f"Iteration {self.iterations[0]:,}" if len(self.iterations) == 1 else "The range"
        if len(self.samples) == 1:
            return f"{where} holds sample {self.samples[0]:,} ({self.code}): {self.frequency}"
        held = f"{len(self.samples):,} odd windows in {self.among:,} ({self.code})"
        return f"{where} holds {held}: {self.frequency.in_words('them')}"

    def as_dict(self) -> dict[str, object]:
        return {
            "code": self.code,
            "message": str(self),
            "iterations": self.iterations,
            "samples": self.samples,
            "alike": self.frequency.alike,
            "others": self.frequency.others,
        }


class CommonSource(NamedTuple):
    corpus: Path
    document: int | None
    suspects: int
    among: int

    def as_dict(self) -> dict[str, object]:
        return {**self._asdict(), "corpus": str(self.corpus)}


@dataclass
class Triage:
    examined: int
    suspects: list[Suspect]
    """Worst first."""
    iterations: dict[int, int] = field(default_factory=dict)
    """Every iteration examined, with its number of suspects."""
    evidence: list[Evidence] = field(default_factory=list)
    control_windows: int = 0
    """The windows from outside the range that it was compared with."""
    is_firm: bool = True
    """False for the first suspects, while more controls are being read."""
    is_of_blend: bool = False
    skip: Skip = NO_SKIP
    run: Run | None = field(default=None, repr=False, compare=False)
    """None unless the windows are of the train stream, which alone can be skipped."""

    @property
    def verdict(self) -> Literal["ordinary", "unusual"]:
        return "unusual" if self.evidence else "ordinary"

    @property
    def odd(self) -> list[Suspect]:
        """The suspects that the verdict rests on."""
        return [suspect for suspect in self.suspects if suspect.stands_out]

    @property
    def standing_out(self) -> list[int]:
        return sorted({iteration for found in self.evidence for iteration in found.iterations})

    @property
    def skip_flag(self) -> str | None:
        return self.skip.flag

    @property
    def skip_remark(self) -> str | None:
        return self.skip.remark

    def skip_without(self, left_out: Collection[Suspect] = ()) -> Skip:
        """Return the narrowest flag that skips the suspects that stand out, but for these."""
        spared = {(suspect.sample, suspect.iteration) for suspect in left_out}
        return self.skip_of([s for s in self.odd if (s.sample, s.iteration) not in spared])

    def skip_of(self, suspects: Collection[Suspect]) -> Skip:
        """Return the narrowest flag that skips these suspects, whether or not they stand out."""
        iterations = sorted({s.iteration for s in suspects if s.iteration is not None})
        if self.run and iterations:
            return skip_for(self.run, iterations)
        return NO_SKIP

    def as_dict(self, top: int | None = None) -> dict[str, object]:
        """Return the fields of the JSON, with at most `top` suspects and documents."""
        return {
            "verdict": self.verdict,
            "standing_out": self.standing_out,
            "evidence": [found.as_dict() for found in self.evidence],
            "examined": self.examined,
            "control_windows": self.control_windows,
            "suspect_count": len(self.suspects),
            "suspects": [suspect.as_dict() for suspect in self.suspects[:top]],
            "documents": [
                {"corpus": str(g[0].corpus.prefix), "document": g[0].document, "suspects": len(g)}
                for g in self.by_document()[:top]
            ],
            "common_source": self.common_source and self.common_source.as_dict(),
            "iterations": [{"iteration": i, "suspects": n} for i, n in self.iterations.items()],
            "skip_flag": self.skip_flag,
            "skip_remark": self.skip_remark,
        }

    @property
    def common_source(self) -> CommonSource | None:
        """The document, or else the corpus of a blend, that most of the odd windows come from."""
        odd = self.odd
        if len(odd) < 2:
            return None
        by_document = Counter((suspect.corpus.prefix, suspect.document) for suspect in odd)
        (prefix, document), count = by_document.most_common(1)[0]
        if 2 * count > len(odd):
            return CommonSource(prefix, document, count, len(odd))
        prefix, count = Counter(suspect.corpus.prefix for suspect in odd).most_common(1)[0]
        if self.is_of_blend and count >= 3 and 3 * count >= 2 * len(odd):
            return CommonSource(prefix, None, count, len(odd))
        return None

    def by_document(self) -> list[list[Suspect]]:
        grouped = defaultdict(list)
        for suspect in self.suspects:
            grouped[suspect.corpus.identity, suspect.document].append(suspect)
        return sorted(grouped.values(), key=len, reverse=True)
