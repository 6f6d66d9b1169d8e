"""What a range of iterations held: how much of each corpus, and what its windows were like."""

from dataclasses import asdict, dataclass
from typing import Any

from batchlens.analysis.stats.mixture import CorpusStats, corpora_in, whole_run
from batchlens.analysis.stats.repeats import Milestones, longest_without_repeat, milestones_of
from batchlens.analysis.stats.rereads import Reread, rereads_in
from batchlens.analysis.stats.windows import WindowStats, measure_windows
from batchlens.analysis.summary import headline
from batchlens.run.run import Run

__all__ = [
    "CorpusStats",
    "Milestones",
    "Stats",
    "WindowStats",
    "stats",
    "stats_as_dict",
    "whole_run",
]


@dataclass(frozen=True)
class Stats:
    iteration_range: tuple[int, int]
    samples: int
    tokens: int | None
    corpora: list[CorpusStats]
    milestones: list[Milestones]
    """Of the same corpora, over the whole run."""
    train_iters_without_repeat: int | None
    windows: WindowStats | None
    logged_until: int | None
    """Where the log ends. Figures beyond that are what the run would read."""
    rereads: list[Reread]
    """One for each restart that changed the order, if the windows were measured."""

    def as_dict(self) -> dict[str, Any]:
        corpora = zip(self.corpora, self.milestones, strict=True)
        return {
            "iteration_range": list(self.iteration_range),
            "samples": self.samples,
            "tokens": self.tokens,
            "corpora": [{**asdict(c), "path": str(c.path), **asdict(m)} for c, m in corpora],
            "train_iters_without_repeat": self.train_iters_without_repeat,
            "logged_until": self.logged_until,
            "read_again": [
                asdict(each) | {"iteration_range": list(each.iteration_range)}
                for each in self.rereads
            ],
            **({"windows": asdict(self.windows)} if self.windows else {}),
        }


def stats_as_dict(first: Stats, against: Stats | None = None) -> dict[str, Any]:
    return first.as_dict() | ({"against": against.as_dict()} if against else {})


def stats(run: Run, ranges: list[tuple[int, int]], windows: bool = True) -> list[Stats]:
    """Describe each of these ranges of iterations. Without `windows`, no order is built."""
    mixtures = [corpora_in(run, first, last) for first, last in ranges]
    milestones = milestones_of(run)
    seq_length = headline(run.segment).seq_length
    found = []
    for (first, last), corpora in zip(ranges, mixtures, strict=True):
        samples = sum(corpus.samples for corpus in corpora.values())
        found.append(
            Stats(
                iteration_range=(first, last),
                samples=samples,
                tokens=seq_length and samples * seq_length,
                corpora=list(corpora.values()),
                milestones=[milestones.get(key, Milestones()) for key in corpora],
                train_iters_without_repeat=longest_without_repeat(run.segment_at(last)),
                windows=measure_windows(run, first, last) if windows else None,
                logged_until=run.log.logged_until if run.log else None,
                rereads=rereads_in(run, first, last) if windows else [],
            )
        )
    return found
