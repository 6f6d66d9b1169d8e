"""NeMo 2's iteration lines, whose fields come in any order."""

import re

from batchlens.sources.logs.cut_numbers import LAST_DIGITS, UNCUT

_OPENING = re.compile(rb"Training epoch \d{1,9}, \Z")
_LONGEST_OPENING = 32
_LATER_EPOCH = re.compile(
    rb"Training epoch [1-9]\d{0,8}, iteration (\d{1,15})/.{0,2000}\| global_step: (\d{1,15})\s"
)
_STRAY_DIGITS = re.compile(rb"\n" + LAST_DIGITS.encode())
_COUNT, _MEASURE = rb"\d{1,15}", rb"[^ |\n]{1,24}"


def _line_pattern(line_end: bytes) -> re.Pattern[bytes]:
    def field(name: bytes, value: bytes) -> bytes:
        """A value counts only with a bar or the line's end after it: the line may be cut."""
        return rb"(?=.{0,2000}\| " + name + rb": (" + value + rb")(?: \||" + line_end + rb"))"

    optional = [field(b"consumed_samples", _COUNT)]
    for name in (
        b"reduced_train_loss",
        b"grad_norm",
        b"lr",
        b"train_step_timing in s",
        b"val_loss",
    ):
        optional.append(field(name, _MEASURE))
    # The number after `iteration` restarts with each epoch, so it is not read.
    return re.compile(
        rb"Training epoch \d{1,9}, iteration \d{1,15}/\d{1,15} "
        + field(b"global_step", _COUNT)
        + b"".join(b"(?:" + each + b"|)" for each in optional)
        + rb".*"
    )


_LINE = _line_pattern(rb" *\n")
_UNCUT_LINE = _line_pattern(rb"(?= *\n)" + UNCUT.encode())  # It takes twice as long.


def is_at(text: bytes, place: int) -> bool:
    """Return whether the word `iteration` at this place is in one of NeMo's lines."""
    return bool(_OPENING.search(text, max(0, place - _LONGEST_OPENING), place))


def start_of_later_epoch(text: bytes) -> int | None:
    """Return the iteration at which the loader began again, if a line is past epoch 0."""
    line = _LATER_EPOCH.search(text)
    if not line:
        return None
    return max(0, int(line[2]) - int(line[1])) + 1


def columns(text: bytes) -> list[list[bytes]]:
    """Return the text between the lines, and then a column for each field of `_LINE`."""
    line = _UNCUT_LINE if _STRAY_DIGITS.search(text) else _LINE
    parts = line.split(text)
    stride = line.groups + 1
    return [parts[column::stride] for column in range(stride)]
