"""NeMo 2's iteration lines, whose fields come in any order."""

import re

from batchlens.sources.logs.cut_numbers import UNCUT

_OPENING = re.compile(rb"Training epoch \d{1,9}, \Z")
_LONGEST_OPENING = 32
_LINE_END = rb"(?= *\n)" + UNCUT.encode()


def _field(name: bytes, value: bytes = rb"[^ |\n]{1,24}") -> bytes:
    """A value counts only with a bar or the line's end after it: the line may have been cut."""
    return rb"(?=.{0,2000}\| " + name + rb": (" + value + rb")(?: \||" + _LINE_END + rb"))"


_COUNT = rb"\d{1,15}"
# The number after `iteration` restarts with each epoch, so it is not read.
_LINE = re.compile(
    rb"Training epoch \d{1,9}, iteration \d{1,15}/\d{1,15} "
    + _field(b"global_step", _COUNT)
    + b"".join(
        b"(?:" + field + b"|)"
        for field in (
            _field(b"consumed_samples", _COUNT),
            _field(b"reduced_train_loss"),
            _field(b"grad_norm"),
            _field(b"lr"),
            _field(b"val_loss"),
        )
    )
    + rb".*"
)


def is_at(text: bytes, place: int) -> bool:
    """Return whether the word `iteration` at this place is in one of NeMo's lines."""
    return bool(_OPENING.search(text, max(0, place - _LONGEST_OPENING), place))


def columns(text: bytes) -> list[list[bytes]]:
    """Return the text between the lines, and then a column for each field of `_LINE`."""
    parts, stride = _LINE.split(text), _LINE.groups + 1
    return [parts[column::stride] for column in range(stride)]
