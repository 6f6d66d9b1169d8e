"""Consecutive jobs of a line that read one order, so that a sample id names one window."""

from functools import cached_property
from typing import TYPE_CHECKING

from batchlens.config.config import Config
from batchlens.config.missing import known, need
from batchlens.config.settings import STREAMS
from batchlens.errors import SettingError
from batchlens.plan.run_plan import RunPlan
from batchlens.run.history import History, OrderChange
from batchlens.run.job import Job
from batchlens.run.stream import Stream

if TYPE_CHECKING:
    from batchlens.run.run import Run


class Segment:
    def __init__(self, run: "Run", history: History, places: range) -> None:
        self.run = run
        self.history = history
        self.places = places
        """Of its jobs in the history."""
        self.jobs = history.jobs[places.start : places.stop]
        self.job: Job = self.jobs[-1]
        """The last, whose settings are in force."""
        self.plan: RunPlan = self.job.plan
        self.config: Config = self.plan.config
        self._streams: dict[str, Stream] = {}

    @property
    def first_iteration(self) -> int:
        return self.jobs[0].resumed_after + 1

    @cached_property
    def change(self) -> OrderChange | None:
        """The restart with which it begins."""
        return self.history.change_at(self.places.start, "train")

    @cached_property
    def next_change(self) -> OrderChange | None:
        return self.history.change_at(self.places.stop, "train")

    def stream(self, name: str = "train") -> Stream:
        if name not in STREAMS:
            raise SettingError(f"{name!r} is not one of the streams {', '.join(STREAMS)}")
        if name not in self._streams:
            self._streams[name] = Stream(name, self.history, self.places)
        return self._streams[name]

    def streams(self) -> list[Stream]:
        """Return the streams that exist, and that the settings are enough for."""
        need(self.stream(self.plan.default_stream).dataset_or_missing)
        streams = map(self.stream, STREAMS)
        return [stream for stream in streams if known(stream.dataset_or_missing)]

    def assuming(self, **flags: str) -> "Segment":
        """Return the same jobs, planned with these flags laid over their settings."""
        history = History(self.history.inputs.assuming(**flags), self.run.log)
        stop = min(self.places.stop, len(history.jobs))
        return Segment(self.run, history, range(min(self.places.start, stop - 1), stop))

    def job_flag(self, iteration: int | None) -> list[str]:
        """Return the words without which this iteration's sample ids would name other windows."""
        if self is self.run.segment and not self.run.last_job:
            return []
        job = self.jobs[0] if iteration is None else self.history.job_at(iteration)
        return ["--job", str(job.number)]
