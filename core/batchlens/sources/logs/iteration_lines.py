"""The figures in iteration lines, whose fields are `name: value` or `name=value`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from batchlens.sources.logs import nemo_lines
from batchlens.sources.logs.lines import Lines
from batchlens.sources.logs.printed_numbers import counts, measures

ITERATION = re.compile(rb"iteration[ =] *\d{1,15}/ *(?P<total>\d{1,15}) \|")
# A value counts only with the bar after it: the line may have been cut inside the number.
_VALUE = rb"[:=] *([^ |\n]{1,24}) (?=\|)"
# Each field is sought nearby first, for speed. The last part takes the rest of the line, so that
# no text is searched twice however many iterations a line names.
_LINE = re.compile(
    rb"iteration[ =] *(\d{1,15})/ *\d{1,15} (?=\|)"
    rb"(?:\| consumed[ _]samples[:=] *(\d{1,15}) (?=\|)|)"
    rb"(?:(?:\| consumed[ _]tokens[:=] *\d{1,18} |)"
    rb"\| elapsed[ _]time[ _]per[ _]iteration(?: \(|_)(m?)s\)?" + _VALUE + rb"|)"
    rb"(?:(?=(?:\||.{0,80}\||.*\|) learning[ _]rate" + _VALUE + rb")|)"
    rb"(?:(?:.{0,64}\| lm|.*\| lm|.*lm)[ _-]loss" + _VALUE + rb"|(?=(.*))|)"
    rb"(?:(?:\||.{0,32}\||.*\|) grad[ _]norm" + _VALUE + rb"|)"
    rb".*\|"
)
_LOSS_NAME = re.compile(rb"lm[ _-]loss")
_OVERFLOWS = re.compile(rb"number[ _]of[ _]skipped[ _]iterations[:=] *(\d+) \|")
_WITH_OVERFLOWS = re.compile(rb"iteration[ =] *(\d{1,15})/.{0,600}skipped[ _]iterations[:=] *[1-9]")
_NAN_STEPS = re.compile(rb"number[ _]of[ _]nan[ _]iterations[:=] *[1-9]")
_NAN_GRADIENT = re.compile(rb"grad[ _]norm[:=] *(?i:nan) \|")
_FEW = 100  # Lines, below which even steps do not show that none was missed.


class Parsed(NamedTuple):
    lines: Lines
    others: list[bytes]
    """The text before each iteration line, and that after the last."""
    has_loss: bool
    validation_losses: Sequence[bytes] = ()
    """In NeMo's logs, the latest one that each line carries."""


def parse(text: bytes) -> Parsed:
    first = ITERATION.search(text)
    if not first:
        return Parsed(Lines.joined([]), [text], False)
    if nemo_lines.is_at(text, first.start()):
        return _parse_nemo(text)
    parsed = _parse(text)
    steps = np.diff(parsed.lines.iteration)
    last_line = text[text.rfind(b"\n", 0, -1) + 1 :]
    is_regular = len(steps) >= _FEW and steps.min() == steps.max()
    if not len(parsed.lines.iteration) or (is_regular and len(ITERATION.findall(last_line)) <= 1):
        return parsed
    if len(ITERATION.findall(text)) > len(parsed.lines.iteration):  # Ranks wrote two on one line.
        return _parse(ITERATION.sub(rb"\n\g<0>", text))
    return parsed


def restarts_in(text: bytes, parsed: Parsed, last: int | None) -> list[int]:
    """Return the places in the text where the iterations go back, and then carry on from there.

    Where they jump forward again at once, two writers share the file.
    """
    iteration = parsed.lines.iteration
    if not len(iteration):
        return []
    steps = np.diff(iteration, prepend=last or 0)
    if not (steps < 0).any():
        return []
    restarts = []
    for back in np.flatnonzero(steps < 0).tolist():
        if back + 1 == len(steps) or steps[back + 1] <= -steps[back]:
            restarts.append(back)
    starts = [line.start() for line in ITERATION.finditer(text)] if restarts else []
    if len(starts) != len(iteration):  # Some line is damaged, so count only the whole ones.
        starts = [line.start() for line in _LINE.finditer(text)]
    if len(starts) != len(iteration):
        return []
    return [text.rfind(b"\n", 0, starts[back]) + 1 for back in restarts]


def _parse(text: bytes) -> Parsed:
    parts = _LINE.split(text)
    stride = _LINE.groups + 1
    others, iteration, consumed, milli, elapsed, rate, loss, lossless, gradient = (
        parts[column::stride] for column in range(stride)
    )
    if not iteration:
        return Parsed(Lines.joined([]), others, False)
    losses = measures(loss)
    if any(lossless):
        losses[[bool(fields) and _hides_nan(fields) for fields in lossless]] = np.inf
    seconds = measures(elapsed)
    if all(milli):
        seconds /= 1000
    elif any(milli):
        seconds[list(map(bool, milli))] /= 1000
    iterations, norms = counts(iteration), measures(gradient)
    if np.isinf(norms).any():  # The norm of a step that overflowed and was skipped is no fault.
        skipped = np.isin(iterations, counts(_WITH_OVERFLOWS.findall(text) or [b"-1"]))
        norms[skipped & np.isinf(norms)] = np.nan
    lines = Lines(iterations, counts(consumed), losses, norms, measures(rate), seconds)
    return Parsed(lines, others, any(loss))


def _parse_nemo(text: bytes) -> Parsed:
    others, step, consumed, loss, gradient, rate, seconds, validation = nemo_lines.columns(text)
    if not step:
        return Parsed(Lines.joined([]), others, False)
    figures = map(measures, (loss, gradient, rate, seconds))
    lines = Lines(counts(step) + 1, counts(consumed), *figures)
    return Parsed(lines, others, any(loss), validation)


def _hides_nan(fields: bytes) -> bool:
    """The trainers leave out a loss that is NaN, but also one whose steps all overflowed."""
    if _NAN_STEPS.search(fields):
        return True
    if _LOSS_NAME.search(fields):  # It was printed, and then damaged.
        return False
    overflows = _OVERFLOWS.search(fields)
    if overflows:
        return overflows[1] == b"0"
    return bool(_NAN_GRADIENT.search(fields))


class GrowingLines:
    """A job's lines, with room to spare so that adding a few does not copy the rest."""

    def __init__(self) -> None:
        self._room = Lines.joined([])
        self.count = 0

    @property
    def lines(self) -> Lines:
        return self._room.select(slice(self.count))

    @property
    def last_iteration(self) -> int | None:
        if self.count:
            return int(self._room.iteration[self.count - 1])
        return None

    def extend(self, lines: Lines) -> None:
        start = self.count
        if self.last_iteration == lines.iteration[0]:
            start -= 1
            lines = Lines.joined([self._room.select(slice(start, self.count)), lines])
        lines = _without_repeats(lines)
        self.count = start + len(lines.iteration)
        for name, added in lines._asdict().items():
            column = getattr(self._room, name)
            if len(column) < self.count:
                larger = np.empty(2 * self.count, column.dtype)
                larger[:start] = column[:start]
                column, self._room = larger, self._room._replace(**{name: larger})
            column[start : self.count] = added


def _without_repeats(lines: Lines) -> Lines:
    """Several ranks may print one iteration, and not all of them know its loss."""
    firsts = np.flatnonzero(np.diff(lines.iteration, prepend=-1))
    if len(firsts) == len(lines.iteration):
        return lines
    return lines.select(firsts)._replace(loss=np.fmin.reduceat(lines.loss, firsts))
