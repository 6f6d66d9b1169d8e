"""A place in a run as plain data, which can be stored and found again in a later process."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from batchlens.common.arrays import Array, Ints, ints
from batchlens.errors import RangeError
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.run.stream import Stream

_DIGITS = 16
_WINDOWS_OF_A_BATCH = 8  # Reading a whole batch for each mark would make the list slow.


@dataclass(frozen=True)
class Address:
    """With a sample it names a window. With only an iteration it names the whole batch."""

    job: int = 1
    """As `--job` counts. It says which order is meant, and which attempt at the iteration."""
    stream: str = "train"
    iteration: int | None = None
    sample: int | None = None
    token: int = 0
    """The offset in the window."""


def address_in(
    segment: Segment, stream: str, iteration: int | None, sample: int | None, token: int = 0
) -> Address:
    job = segment.jobs[0]
    if iteration is not None:
        job = segment.history.job_at(iteration)
    return Address(job.number, stream, iteration, sample, token)


def segment_of(run: Run, address: Address) -> Segment:
    """Return the jobs whose order the address means. Its `run` is the line that they are on."""
    line = _line_of(run, address)
    if address.iteration is not None:
        return line.segment_at(address.iteration)
    for segment in line.segments:
        if any(job.number == address.job for job in segment.jobs):
            return segment
    return line.segments[-1]


def _line_of(run: Run, address: Address) -> Run:
    log = run.inputs.log
    if not log:
        return run
    if address.job > len(log.jobs):
        raise RangeError(f"The logs do not hold job {address.job}: name its log too")
    kept_until = log.kept_until(address.job)
    reached = log.jobs[address.job - 1].may_have_reached
    rolled_back = address.iteration is not None and kept_until < address.iteration <= reached
    if rolled_back or not kept_until:
        return run.along(address.job)
    return run.along(None)


def digest_at(run: Run, address: Address) -> str:
    """Return what changes when the window or the batch does. Raise if the run has no such place.

    Marks store this, so it must stay the same in every release.
    """
    stream = segment_of(run, address).stream(address.stream)
    if address.sample is not None:
        stream.check_samples(range(address.sample, address.sample + 1))
        samples = ints([address.sample])
        return digest_of(_tokens_of(stream, samples))
    samples = stream.samples_of(address.iteration or 0)
    step = max(1, len(samples) // _WINDOWS_OF_A_BATCH)
    return digest_of([samples, *_tokens_of(stream, samples[::step][:_WINDOWS_OF_A_BATCH])])


def digest_of(arrays: Iterable[Array]) -> str:
    """Return the start of the SHA-256 of the numbers, as little-endian int64."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.astype("<i8").tobytes())
    return digest.hexdigest()[:_DIGITS]


def is_in_its_batch(run: Run, address: Address) -> bool:
    """Return False if the address's iteration does not read its sample."""
    if address.iteration is None or address.sample is None:
        return True
    stream = segment_of(run, address).stream(address.stream)
    return address.sample in stream.samples_of(address.iteration)


def _tokens_of(stream: Stream, samples: Ints) -> list[Array]:
    if not len(samples):
        return []
    return [stream.read(samples).tokens]
