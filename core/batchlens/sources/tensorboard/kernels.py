"""The loops over an event file's bytes. They run as they are on small files, or else compiled.

A file is a row of records, little-endian. Each holds one Event, as a protocol buffer:

    uint64 length | uint32 check of those 8 bytes | data | uint32 check of the data

    Event    2 step, 5 Summary
    Summary  1 Value, repeated
    Value    1 tag, 2 float32, 8 Tensor
    Tensor   5 packed float32 values, 8 string
"""

from typing import Any

HEADER, FOOTER = 12, 4
SOUND, DAMAGED, OVERSIZED = range(3)
WHOLE, BEGINNING, ENDING = range(3)
"""Which part of a tag a pattern must be."""
PATTERN, STEP, TAG_START, TAG_STOP, START, STOP = COLUMNS = range(6)
"""Of the rows that `find_values` fills."""

_EVENT, _SUMMARY, _VALUE, _TENSOR = range(4)
_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5
_HUGE = 2**56


def cut_records(data: bytes, crc_table: Any, limit: int, bounds: Any) -> tuple[int, int, int]:
    """Check the whole records, and put where each ends in `bounds`, after a first 0.

    Return their number, what is wrong with the next, and how far that one is known to reach.
    """

    def uint32(at: int) -> int:
        return data[at] + data[at + 1] * 2**8 + data[at + 2] * 2**16 + data[at + 3] * 2**24

    def is_sound(start: int, stop: int) -> bool:
        crc = 0xFFFFFFFF
        for at in range(start, stop):
            crc = crc_table[(crc ^ data[at]) & 0xFF] ^ crc >> 8
        crc ^= 0xFFFFFFFF
        return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF == uint32(stop)

    count = start = bounds[0] = 0
    while start + HEADER <= len(data):
        if not is_sound(start, start + 8):
            return count, DAMAGED, start + HEADER
        if uint32(start + 4) or uint32(start) > limit:
            return count, OVERSIZED, start + HEADER
        stop = start + HEADER + uint32(start) + FOOTER
        if stop > len(data):
            return count, SOUND, stop
        if not is_sound(start + HEADER, stop - FOOTER):
            return count, DAMAGED, stop
        count += 1
        start = bounds[count] = stop
    return count, SOUND, start + HEADER


def find_values(
    data: bytes, bounds: Any, letters: bytes, patterns: Any, ends: Any, rows: Any
) -> tuple[int, int]:
    """Fill a row for each value whose tag fits a pattern: (start, length, part) in `letters`.

    Return the number of rows, and that of the records before the first that is no Event.
    `ends` is room for where the open message of each depth ends.
    """

    def varint(at: int, end: int) -> tuple[int, int]:
        number = shift = 0
        while at < end and shift < 70:
            bits = data[at] & 0x7F
            if bits:
                number = number + (bits << shift) if shift < 56 else _HUGE
            at, shift = at + 1, shift + 7
            if data[at - 1] < 0x80:
                return number, at
        return 0, end + 1

    def pattern_of(start: int, stop: int) -> int:
        for number in range(len(patterns)):
            length, part = patterns[number, 1], patterns[number, 2]
            if length == stop - start or (part != WHOLE and length < stop - start):
                ours, theirs = patterns[number, 0], stop - length if part == ENDING else start
                same = 0
                while same < length and letters[ours + same] == data[theirs + same]:
                    same += 1
                if same == length:
                    return number
        return -1

    count = 0
    for record in range(len(bounds) - 1):
        at, ends[_EVENT] = bounds[record] + HEADER, bounds[record + 1] - FOOTER
        depth, first_row = _EVENT, count
        step = tag_start = tag_stop = start = stop = 0
        while depth != _EVENT or at < ends[_EVENT]:
            if at == ends[depth]:
                pattern = pattern_of(tag_start, tag_stop) if depth == _VALUE and start else -1
                if pattern >= 0:
                    rows[count, PATTERN], rows[count, START] = pattern, start
                    rows[count, TAG_START], rows[count, TAG_STOP] = tag_start, tag_stop
                    rows[count, STOP] = stop
                    count += 1
                depth -= 1
                continue
            key, at = varint(at, ends[depth])
            field, form, number = key >> 3, key & 7, 0
            if form in (_VARINT, _SIZED):
                number, at = varint(at, ends[depth])
            elif form not in (_FIXED_64, _FIXED_32):
                return first_row, record
            after = at
            if form == _SIZED:
                after += number
            elif form == _FIXED_32:
                after += 4
            elif form == _FIXED_64:
                after += 8
            if after > ends[depth]:
                return first_row, record
            inner = 8  # The number of the field that holds the next message down.
            if depth == _EVENT:
                inner = 5
            elif depth == _SUMMARY:
                inner = 1
            if form == _SIZED and field == inner and depth != _TENSOR:
                depth += 1
                ends[depth] = after
                if depth == _VALUE:
                    tag_start = tag_stop = start = stop = 0
                continue
            if depth == _EVENT and field == 2 and form == _VARINT:
                step = number
            elif depth == _VALUE and field == 1 and form == _SIZED:
                tag_start, tag_stop = at, after
            elif (depth == _VALUE and field == 2) or (depth == _TENSOR and field in (5, 8)):
                start, stop = at, after
            at = after
        for row in range(first_row, count):
            rows[row, STEP] = step
    return count, len(bounds) - 1
