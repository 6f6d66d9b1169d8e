"""One job of a run: its plan, put to work on the corpora."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property, partial

from batchlens.config.missing import Missing, known, need, or_missing
from batchlens.config.settings import CONSUMED_TRAIN_SAMPLES
from batchlens.order.samplers import Sampler
from batchlens.plan.datasets import DatasetBuilder
from batchlens.plan.run_plan import Passes, RunPlan
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.schedule.batch_sizes import Resume
from batchlens.schedule.evaluations import Evaluation
from batchlens.sources.inputs import Inputs
from batchlens.sources.logs.logged_job import LoggedJob


@dataclass(eq=False)
class Job:
    inputs: Inputs
    number: int
    """As `--job` counts: from 1, in the order that the jobs started."""
    resumed_after: int
    log: LoggedJob | None

    @cached_property
    def plan(self) -> RunPlan:
        return self.inputs.plan(self.log)

    @cached_property
    def datasets(self) -> DatasetBuilder:
        return DatasetBuilder(self.plan)

    def loader_length(self, stream: str) -> int | Missing:
        """Return the samples that the loader believes the dataset to have."""
        dataset = self.datasets.dataset(stream)
        rule = known(self.plan.streams[stream].sampler)
        if isinstance(dataset, Missing):
            return dataset
        return dataset.length - (rule.unreported if rule and not dataset.mixture else 0)

    def sampler(self, stream: str) -> Sampler:
        return need(self.plan.streams[stream].sampler).over(partial(self.loader_length, stream))

    @cached_property
    def train_iters(self) -> int | Missing | None:
        loader = self.plan.loader
        if loader:
            return or_missing(lambda: loader.schedule.last)
        passes = self.plan.train_iters
        if not isinstance(passes, Passes):
            return passes
        length = self.loader_length("train")
        if isinstance(length, Missing):
            return passes.at_most if passes.optional else length
        iterations = length // passes.micro_step * passes.epochs // passes.accumulation
        return min(iterations, passes.at_most or iterations)

    def without_skips(self, resume: Resume) -> BatchSchedule:
        if self.plan.loader:
            return self._from_loader(self.plan.loader.schedule, resume)
        training = need(self.plan.training).over(partial(self.loader_length, "train"))
        return training.schedule(resume, need(self.train_iters), partial(self.sampler, "train"))

    def _from_loader(self, whole: BatchSchedule, resume: Resume) -> BatchSchedule:
        """A loader knows by itself where the job began, unless the user says otherwise."""
        ranges = whole.between(resume.iteration + 1, whole.last)
        if ranges and resume.consumed == self.plan.config[CONSUMED_TRAIN_SAMPLES]:
            shift = resume.consumed - ranges[0].consumed
            for place, batches in enumerate(ranges):
                position, consumed = batches.position + shift, batches.consumed + shift
                ranges[place] = replace(batches, position=position, consumed=consumed)
        return BatchSchedule(ranges, whole.ending)

    def evaluation(self, stream: str) -> Evaluation | None:
        rule = need(self.plan.streams[stream].evaluation)
        return rule and rule.over(partial(self.loader_length, "train"))

    def consumed_after(self, iteration: int, resume: Resume) -> int:
        """Return -1 if the job does not reach the iteration."""
        batch = self.without_skips(resume).at(iteration)
        return batch.consumed_after if batch else -1

    def start_leading_to(self, resumed_after: int, iteration: int, consumed: int) -> int | None:
        """Return the count from which the job's batches lead to this one after an iteration."""

        def reached_from(start: int) -> int:
            return self.consumed_after(iteration, Resume(resumed_after, start))

        start = bisect_left(range(consumed), consumed, key=reached_from)
        return start if reached_from(start) == consumed else None

    def training(self, resume: Resume) -> BatchSchedule:
        """Return the iterations from where the job resumed to the end of the run."""
        return need(self.plan.skipping).apply(self.without_skips(resume), resume)
