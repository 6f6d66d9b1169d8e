"""From a weighed range to its suspects, each with reasons that name what was found."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchlens.analysis.triage.baseline import KEYS, Baseline, Measured
from batchlens.analysis.triage.features import PHRASE, WindowFeatures
from batchlens.analysis.triage.rarity import ANCHOR
from batchlens.analysis.triage.results import Evidence, Frequency, Reason, Suspect
from batchlens.analysis.triage.signals import SIGNALS, quoted
from batchlens.analysis.triage.significance import OddGroup, Significance
from batchlens.common.arrays import Array, Bools, Ints, groups, starts_of
from batchlens.common.progress import report
from batchlens.order.dataset import Spans
from batchlens.run.stream import NEVER, Reads

_LISTED = math.log(2000)  # The rarity at which a window is listed, though it does not stand out.
_LISTED_LEAD = 1.5  # A small run has no window that rare, so this lead on its oddest few will do.
_UNCOMMON, _MOST_BLATANT = math.log(20), 20
_MENTIONED = math.log(100)  # The rarity of a further reason.
_DIGITS = 1 / math.log(10)


@dataclass
class SuspectList:
    """The range's windows are numbered in the order of `reads`."""

    baseline: Baseline
    reads: Reads
    measured: Measured
    significance: Significance
    usual: dict[int, Array]
    """For each pool, the median of each signal."""
    batch_size: int | None

    @cached_property
    def suspects(self) -> dict[int, Suspect]:
        """The suspects by their windows' numbers."""
        scores = self.significance.overall
        least = min(_LISTED, math.log(max(2, len(scores) / ANCHOR)) + _LISTED_LEAD)
        listed = scores[: self.significance.examined] >= least
        listed[list(self._group_of)] = True
        listed[self._blatant(left_out=~listed)] = True
        numbers = np.flatnonzero(listed)
        found = dict[int, Suspect]()
        parts, items = self.measured.part[numbers], self.measured.item[numbers]
        for places, spans, features in self.baseline.features(parts, items):
            report("Explaining the suspects", len(found), len(numbers))
            for row, own in groups(spans.window):
                window = int(numbers[places[row]])
                found[window] = self._suspect(window, spans.select(own), features, row)
        return found

    def _blatant(self, left_out: Bools) -> Ints:
        """Return a few windows that are plainly junk, but less rare than the range's other junk."""
        is_blatant = self.measured.values >= [signal.blatant for signal in SIGNALS]
        is_blatant &= self.significance.rarity[: len(left_out)] > _UNCOMMON
        found = np.flatnonzero(is_blatant.any(axis=1) & left_out)
        return found[np.argsort(-self.significance.overall[found], kind="stable")[:_MOST_BLATANT]]

    def evidence(self) -> Iterator[Evidence]:
        for group in self.significance.odd_groups:
            suspects = [self.suspects[window] for window in group.windows.tolist()]
            codes = Counter(suspect.reasons[0].code for suspect in suspects)
            iterations = {s.iteration for s in suspects if s.iteration is not None}
            yield Evidence(
                codes.most_common(1)[0][0],
                sorted(iterations),
                [suspect.sample for suspect in suspects],
                group.among,
                self._frequency_of(group),
            )

    def _frequency_of(self, group: OddGroup) -> Frequency:
        found = len(group.windows)
        return Frequency(group.alike, group.others, self.batch_size, found, group.among)

    @cached_property
    def _group_of(self) -> dict[int, OddGroup]:
        return {n: found for found in self.significance.odd_groups for n in found.windows.tolist()}

    @cached_property
    def _highest(self) -> float:
        return float(self.significance.overall[: self.significance.examined].max())

    def _suspect(self, window: int, spans: Spans, features: WindowFeatures, row: int) -> Suspect:
        significance = self.significance
        group = self._group_of.get(window)
        reasons = self._reasons(window, features, row)
        score = float(significance.overall[window])
        frequency = Frequency(significance.alike(window), significance.controls, self.batch_size)
        if group and group.key is not None:
            reasons.insert(0, self._shared(window, group, spans, features, row))
        if group:  # Those that the verdict rests on come before all others.
            score += self._highest
            if group.key is not None or frequency.alike:
                frequency = self._frequency_of(group)
        middle = (reasons[0].span.start + reasons[0].span.stop) // 2
        holder = starts_of(spans.length).searchsorted(middle, "right") - 1
        iteration = int(self.reads.iterations[window])
        return Suspect(
            sample=int(self.reads.samples[window]),
            iteration=None if iteration == NEVER else iteration,
            corpus=self.baseline.dataset.parts[self.measured.part[window]].corpus,
            document=int(spans.document[holder]),
            reasons=reasons,
            score=score * _DIGITS,
            frequency=frequency,
            stands_out=group is not None,
        )

    def _reasons(self, window: int, features: WindowFeatures, row: int) -> list[Reason]:
        """Return the strongest reason of each code, those that point at the very tokens first."""
        rarity = self.significance.rarity[window]
        reasons = dict[str, Reason]()
        usual = self.usual[int(self.baseline.pools[self.measured.part[window]])]
        mentioned = np.flatnonzero((rarity > 0) & (rarity >= min(_MENTIONED, rarity.max() / 2)))
        for n in sorted(mentioned.tolist(), key=lambda n: (not SIGNALS[n].exact, -rarity[n])):
            signal = SIGNALS[n]
            if signal.code not in reasons:
                message, span, lead = signal.explain(features, row, float(usual[n]))
                shown_from = features.in_window(row, span[lead:]).start
                score = float(rarity[n]) * _DIGITS
                span = features.in_window(row, span)
                reasons[signal.code] = Reason(signal.code, message, score, span, shown_from)
        return list(reasons.values())

    def _shared(
        self, window: int, group: OddGroup, spans: Spans, features: WindowFeatures, row: int
    ) -> Reason:
        assert group.key is not None
        code = KEYS[group.key]
        crowd = f"{len(group.windows):,} of {group.among:,} windows"
        if code == "duplicate":
            twin = self.reads.samples[group.windows[int(group.windows[0] == window)]]
            message = f"the same as sample {twin:,}, as are {crowd}"
            span = range(features.width)
        elif code == "one-document":
            longest = int(spans.length.argmax())
            start = int(starts_of(spans.length)[longest])
            message = f"document {spans.document[longest]:,} fills {crowd}"
            span = range(start, start + int(spans.length[longest]))
        else:
            start = int((features.phrases[row] == self.measured.keys[window, group.key]).argmax())
            message = f"{quoted(features.text(row)[start:], features)} is in {crowd}"
            span = features.in_window(row, range(start, start + PHRASE))
        score = math.log10(1 + group.others / (group.alike + 1))
        return Reason(code, message, score, span, span.start)
