"""The values of one event file, as the job that wrote it."""

from pathlib import Path

import numpy as np

from batchlens.common import limits
from batchlens.common.arrays import Array, Ints
from batchlens.common.phrases import byte_size
from batchlens.errors import DataError
from batchlens.sources.logs.lines import Lines
from batchlens.sources.logs.logged_job import SET_WHILE_RUNNING, LoggedJob
from batchlens.sources.tensorboard.kernels import PATTERN, START, STEP, STOP, TAG_START, TAG_STOP
from batchlens.sources.tensorboard.records import Values
from batchlens.sources.tensorboard.tags import TAGS, TEXT_ENDING, VALIDATION_LOSS, Role

_ROLES = np.array([tag.role for tag in TAGS], np.int8)
_LAGS = np.array([tag.lag for tag in TAGS], np.int64)
_SCALAR = np.dtype([("role", np.int8), ("step", np.int64), ("value", np.float32)], align=True)
_EXACT_BELOW = 2**24  # For a count that is kept as a float32.
_FOLLOWS_THE_FLAGS = "consumed_valid_samples"  # Megatron adds it after all that it has parsed.


class JobReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._arguments: dict[str, str] = {}
        self._argument_bytes = 0
        self._step_of_arguments = 0
        self._validation: dict[int, float] = {}
        self._pieces: list[Lines] = []
        self._last_scalars = np.empty(0, _SCALAR)  # Of the last line, which may yet get more.

    @property
    def has_lines(self) -> bool:
        return bool(self._pieces)

    def take(self, values: Values) -> None:
        data, rows = values
        is_text = _ROLES[rows[:, PATTERN]] == Role.ARGUMENT
        for row in rows[is_text]:
            self._take_argument(data, row.tolist())
        rows = rows[~is_text & (rows[:, STOP] - rows[:, START] == 4)]
        scalars = np.empty(len(rows), _SCALAR)
        scalars["role"] = _ROLES[rows[:, PATTERN]]
        scalars["step"] = rows[:, STEP] + _LAGS[rows[:, PATTERN]]
        scalars["value"] = _floats_at(data, rows[:, START])
        # Older trainers write the test result at step 0.
        possible = (scalars["step"] > 0) & (scalars["step"] <= limits.SAMPLES)
        evaluated = scalars["role"] == Role.VALIDATION
        for n in np.flatnonzero(possible & evaluated).tolist():
            if VALIDATION_LOSS.fullmatch(data, rows[n, TAG_START], rows[n, TAG_STOP]):
                # Other validation sets, and at the end the test result, follow at the same step.
                self._validation.setdefault(int(scalars["step"][n]), float(scalars["value"][n]))
        self._take_scalars(scalars[possible & ~evaluated])

    def _take_argument(self, data: bytes, row: list[int]) -> None:
        name = data[row[TAG_START] : row[TAG_STOP] - len(TEXT_ENDING)].decode(errors="replace")
        if name in self._arguments or not name.isidentifier():
            return
        self._argument_bytes += row[TAG_STOP] - row[TAG_START] + row[STOP] - row[START]
        too_many = len(self._arguments) >= limits.EVENT_ARGUMENTS
        if too_many or self._argument_bytes > limits.EVENT_ARGUMENT_BYTES:
            raise DataError(
                f"{self._path} has arguments over the limit of {limits.EVENT_ARGUMENTS:,}, or of "
                f"{byte_size(limits.EVENT_ARGUMENT_BYTES)}: name the run by its log or its flags"
            )
        if not self._arguments and row[STEP] <= limits.SAMPLES:
            self._step_of_arguments = row[STEP]
        self._arguments[name] = data[row[START] : row[STOP]].decode(errors="replace")

    def _take_scalars(self, added: Array) -> None:
        scalars = np.concatenate([self._last_scalars, added])
        measures = np.flatnonzero(scalars["role"] < Role.CONSUMED)
        if not len(added) or not len(measures):
            return
        firsts = measures[np.diff(scalars["step"][measures], prepend=-1) != 0]
        if self._pieces:
            self._pieces[-1] = self._pieces[-1].select(slice(-1))
        self._pieces.append(_lines_of(scalars, firsts))
        self._last_scalars = scalars[firsts[-1] :][: len(TAGS)].copy()

    def so_far(self) -> LoggedJob:
        """Return the job as a new object."""
        lines = Lines.joined(self._pieces)
        written = self._arguments
        self._pieces = [lines] if self._pieces else []
        arguments = {name: text for name, text in written.items() if name not in SET_WHILE_RUNNING}
        if _count(written, "train_samples"):  # The trainer has worked the iterations out by now.
            arguments["train_iters"] = "None"
        if _FOLLOWS_THE_FLAGS in written or self._step_of_arguments:
            began_after = self._step_of_arguments
        else:  # GPT-NeoX writes its arguments before it loads a checkpoint.
            began_after = _start_of(lines.iteration)
        # Most jobs that begin at iteration 0 have loaded nothing.
        loaded = bool(arguments) and bool(began_after or _count(written, "consumed_train_samples"))
        return LoggedJob(
            self._path,
            arguments,
            arguments_whole=bool(arguments) and (self.has_lines or _FOLLOWS_THE_FLAGS in written),
            lines=lines,
            prints_loss=True,
            train_iters=_count(written, "train_iters"),
            checkpoint=began_after if loaded else None,
            validation=dict(self._validation),
            is_event_file=True,
            began_after=began_after,
            valid_consumed_before=_count(written, "consumed_valid_samples"),
        )


def _floats_at(data: bytes, places: Ints) -> Array:
    """Return the float32 at each place, with infinity for NaN as `Lines` has it."""
    values = np.ndarray(len(data) - 3, "<f4", data, strides=(1,))[places]
    return np.where(np.isfinite(values), values, np.float32(np.inf))


def _lines_of(scalars: Array, firsts: Ints) -> Lines:
    """Make a line of the scalars from each of these places to the next."""
    iteration = scalars["step"][firsts]

    def of_role(role: Role) -> tuple[Ints, Array]:
        places = np.flatnonzero(scalars["role"] == role)
        places = places[places >= firsts[0]]
        return np.searchsorted(firsts, places, "right") - 1, scalars[places]

    def measure(role: Role) -> Array:
        column, (lines, found) = np.full(len(firsts), np.nan, np.float32), of_role(role)
        column[lines] = found["value"]
        return column

    consumed = np.full(len(firsts), -1, np.int64)
    lines, found = of_role(Role.CONSUMED)
    exact = (found["step"] == iteration[lines]) & (np.abs(found["value"]) < _EXACT_BELOW)
    consumed[lines[exact]] = found["value"][exact]
    lines, found = of_role(Role.CONSUMED_AS_STEP)
    consumed[lines] = found["step"]
    roles = Role.LOSS, Role.GRADIENT, Role.LEARNING_RATE, Role.STEP_SECONDS
    return Lines(iteration, consumed, *map(measure, roles))


def _start_of(iterations: Ints) -> int:
    """Return the last iteration before the first that would have been written too."""
    if not len(iterations):
        return 0
    interval = max(1, int(np.gcd.reduce(np.diff(iterations[:8]))))
    return max(0, int(iterations[0]) - interval)


def _count(arguments: dict[str, str], name: str) -> int | None:
    """Return an argument that is a number above 0."""
    text = arguments.get(name, "")
    if text.isdecimal() and len(text) < 16:
        return int(text) or None
    return None
