"""Event files, written byte by byte. Their run is that of `written_logs`."""

import struct
from pathlib import Path

import written_logs

FOLDER = Path("tb")


def _crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def check(data):
    crc = 2**32 - 1
    for byte in data:
        crc = CRC_TABLE[crc % 256 ^ byte] ^ crc // 256
    crc = 2**32 - 1 - crc
    return struct.pack("<I", (crc // 2**15 + crc * 2**17 + 0xA282EAD8) % 2**32)


def header(length):
    return struct.pack("<Q", length) + check(struct.pack("<Q", length))


def record(data):
    return header(len(data)) + data + check(data)


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def sized(field, data):
    return varint(field * 8 + 2) + varint(len(data)) + data


def event(step, tag, value):
    summary = sized(5, sized(1, sized(1, tag.encode()) + value))
    return b"\x09" + struct.pack("<d", 1.7e9) + (b"\x10" + varint(step) if step else b"") + summary


def scalar(step, tag, number, as_tensor=False):
    packed = struct.pack("<f", number)
    value = sized(8, b"\x08\x01" + sized(5, packed)) if as_tensor else b"\x15" + packed
    return record(event(step, tag, value))


def text(step, name, value):
    tensor = sized(8, b"\x08\x07" + sized(8, str(value).encode()))
    return record(event(step, f"{name}/text_summary", tensor + sized(9, sized(1, b"\x0a\x04text"))))


def opening(time=1.7e9):
    return record(b"\x09" + struct.pack("<d", time) + sized(3, b"brain.Event:2"))


def texts(step, arguments):
    return b"".join(text(step, name, value) for name, value in arguments.items())


def arguments(resumed_after=0, **changes):
    counts = {"consumed_train_samples": 8 * resumed_after, "consumed_valid_samples": 0}
    return texts(resumed_after, written_logs.SETTINGS | counts | changes)


def steps(first, last, losses=None, every=1, batch=8):
    """BigScience's tags. The loss stays near 3, but for `losses`."""
    records = []
    for i in range(first, last + 1, every):
        loss = (losses or {}).get(i, 3 + i * 7 % 10 / 1000)
        records += [
            scalar(i, "learning-rate/learning-rate", 0.25, True),
            scalar(i, "lm-loss-training/lm loss", loss, True),
            scalar(batch * i, "lm-loss-training/lm loss vs samples", loss, True),
            scalar(32 * batch * i, "lm-loss-training/lm loss vs tokens", loss, True),
            scalar(i, "grad-norm/grad-norm", 0.75, True),
        ]
    return b"".join(records)


def append(number, *parts):
    """Add to the file of this job, which is made if need be."""
    path = FOLDER / f"events.out.tfevents.{1_700_000_000 + number}.node0.1.0"
    FOLDER.mkdir(exist_ok=True)
    start = b"" if path.exists() else opening(1.7e9 + number)
    with path.open("ab") as file:
        file.write(start + b"".join(parts))
    return path
