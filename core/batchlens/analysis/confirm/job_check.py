"""Checking one job's order: reading a block of lines at a time, until the answer is known."""

import math
from dataclasses import replace
from pathlib import Path

from batchlens.analysis.confirm.batches import Batches, Totals
from batchlens.analysis.confirm.blocks import FEWEST_IN_A_BLOCK, Block
from batchlens.analysis.confirm.corpora import judge_corpora
from batchlens.analysis.confirm.cost import Effort
from batchlens.analysis.confirm.neighbours import Neighbours, Standing
from batchlens.analysis.confirm.regression import Regression
from batchlens.analysis.confirm.results import (
    CANNOT_TELL,
    DOES_NOT_FIT,
    FITS,
    Doubt,
    JobCheck,
    Result,
)
from batchlens.run.fetch_cost import cost_of_windows
from batchlens.storage.allowance import announce

FEWEST_LINES = 24
# Each look is one more try for a wrong order. All of them together pass about 1 in 4,000.
_EARLY_LOOK, _LAST_LOOK = 1e-5, 4e-4
_USUAL_BLOCKS, _MOST_LINES = 4, 400
_LINES_FOR_A_WIDE_SEARCH = 48
_CHEAP_TOKENS = 2**24
_FEWEST_TO_REFUTE = 64
_MODEST, _ERRORS = 0.4, 2.6  # The R that must be ruled out, and by how many standard errors.
_OF_THE_OTHER_JOBS = 0.7
_QUIETEST, _NOISIEST = 0.2, 1.8  # The loss's wiggles, in those of the measures.
_NO_SIGN = 0.01
_SMOOTHEST = 0.3
_AWAITED_SHARE = 0.15  # Reading goes on until the corpora of this share have a result.


class JobChecker:
    def __init__(
        self, unknown: JobCheck, batches: Batches, neighbours: Neighbours, effort: Effort
    ) -> None:
        self._unknown = unknown
        self._batches, self._neighbours, self._effort = batches, neighbours, effort
        self._blocks: list[Block] = []
        self._totals: list[Totals] = []
        self._tokens = 0
        self._follows = False
        self._next_search = 0

    def check(self, blocks: list[Block], seen_elsewhere: float) -> JobCheck:
        """`seen_elsewhere` is the R of the run's other jobs, if any of them fits."""
        modest = max(_MODEST, _OF_THE_OTHER_JOBS * seen_elsewhere)
        planned, is_cut_short = self._affordable(blocks)
        if _lines(planned) < FEWEST_LINES:
            return replace(self._unknown, doubt="much-to-read" if is_cut_short else "few-lines")
        self._announce(planned)
        check = self._unknown
        for block in planned:
            if check.result == DOES_NOT_FIT and not (block.is_calm or check.better):
                break  # Such lines could only blur what the calm ones have shown.
            self._blocks.append(block)
            self._totals.append(self._batches.totals(block))
            self._tokens += self._batches.tokens_in(block)
            is_last = len(self._blocks) == len(planned)
            if _lines(self._blocks) >= FEWEST_LINES:
                check, is_settled = self._look(modest, is_last)
                if is_settled:
                    break
        if check.result == CANNOT_TELL and is_cut_short:
            return replace(check, doubt="much-to-read")
        return check

    def _announce(self, planned: list[Block]) -> None:
        """Most checks end within a few blocks. What is fetched beyond those is counted too."""
        tokens = sum(map(self._batches.tokens_in, planned[:_USUAL_BLOCKS]))
        cost = cost_of_windows(self._batches.stream, tokens // self._batches.width)
        announce("Checking the order against the loss", [cost])

    def _affordable(self, blocks: list[Block]) -> tuple[list[Block], bool]:
        planned: list[Block] = []
        tokens = 0
        for block in map(self._batches.trained_on, blocks):
            if len(block.loss) < FEWEST_IN_A_BLOCK:
                continue
            tokens += self._batches.tokens_in(block)
            if tokens > self._effort.tokens:
                return planned, True
            planned.append(block)
            if _lines(planned) >= _MOST_LINES:
                break
        return planned, False

    def _look(self, modest: float, is_last: bool) -> tuple[JobCheck, bool]:
        """Return the result so far, and whether more lines would add nothing to it."""
        ours = Regression(self._blocks, self._totals)
        self._follows |= ours.fit.chance < (_LAST_LOOK if is_last else _EARLY_LOOK)
        doubt = self._doubt(ours)
        is_refuted = not (self._follows or doubt) and _rules_out(ours, modest)
        corpora = judge_corpora(ours, may_refute=not doubt)
        is_decided = self._follows or is_refuted or is_last
        better, is_settled, is_doubtful = self._compare(ours, is_decided)

        result = FITS if self._follows and not is_doubtful else CANNOT_TELL
        if is_refuted or better or DOES_NOT_FIT in corpora.values():
            result = DOES_NOT_FIT
        why: Doubt = doubt if doubt and not self._follows else "weak"
        check = replace(
            self._unknown,
            result=result,
            doubt=why if result == CANNOT_TELL else None,
            correlation=ours.fit.correlation,
            corpora=self._by_path(ours, corpora, result, is_all_wrong=is_refuted or bool(better)),
            better=better,
            wiggles=ours.wiggles,
        )
        if result == CANNOT_TELL:
            # No batches could give a loss as flat as this, so more lines would not help.
            is_flat = ours.relative_noise < _QUIETEST / 2 and check.lines >= _FEWEST_TO_REFUTE
            return check, is_flat and ours.fit.chance > _NO_SIGN
        if self._tokens > self._effort.extra_tokens:
            return check, True
        if better or not is_settled:
            return check, is_settled
        awaited = [of for part, of in corpora.items() if ours.shares[part] >= _AWAITED_SHARE]
        return check, is_refuted or CANNOT_TELL not in awaited

    def _compare(self, ours: Regression, is_decided: bool) -> Standing:
        lines = len(ours.iteration)
        is_due = lines >= max(self._next_search, _LINES_FOR_A_WIDE_SEARCH)
        if not (is_decided or is_due):
            return Standing()
        self._next_search = 2 * lines
        is_cheap = self._tokens <= _CHEAP_TOKENS
        may_spend = not self._follows and self._tokens <= self._effort.extra_tokens
        comparison = self._neighbours.compare(ours, widely=is_cheap or may_spend)
        if not comparison.is_settled:
            self._next_search = 0
        return comparison

    def _doubt(self, ours: Regression) -> Doubt | None:
        """Return why a low R would prove nothing here, if it would not."""
        lines = len(ours.iteration)
        early = _lines([block for block in self._blocks if block.is_early])
        calm = _lines([block for block in self._blocks if block.is_calm])
        if 2 * early > lines or (early and calm < _FEWEST_TO_REFUTE <= lines):
            return "early"
        if lines < _FEWEST_TO_REFUTE:
            return "few-lines"
        if calm < lines:
            return "early" if early else "wild"
        if not _QUIETEST < ours.relative_noise < _NOISIEST or ours.smoothness > _SMOOTHEST:
            return "wild"
        return None

    def _by_path(
        self, ours: Regression, corpora: dict[int, Result], result: Result, is_all_wrong: bool
    ) -> dict[Path, Result]:
        parts = self._batches.stream.dataset.parts
        by_path: dict[Path, Result] = {}
        for number, part in enumerate(parts):
            own = corpora.get(number, CANNOT_TELL)
            if len(parts) == 1:
                own = result
            elif is_all_wrong and ours.shares[number] >= _AWAITED_SHARE:
                own = DOES_NOT_FIT
            if by_path.get(part.corpus.prefix, CANNOT_TELL) == CANNOT_TELL:
                by_path[part.corpus.prefix] = own
        return by_path


def _lines(blocks: list[Block]) -> int:
    return sum(len(block.loss) for block in blocks)


def _rules_out(ours: Regression, correlation: float) -> bool:
    # Noise that the batches do not explain lowers the R that a right order would reach.
    expected = correlation / max(1.0, ours.relative_noise)
    highest = math.atanh(ours.fit.correlation) + _ERRORS / math.sqrt(max(1, ours.fit.freedom))
    return highest < math.atanh(expected)
