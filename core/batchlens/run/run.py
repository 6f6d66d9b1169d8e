"""Run: what the app, the commands and notebooks talk to."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from batchlens.common.arrays import Array, ints
from batchlens.config import settings
from batchlens.config.config import Config
from batchlens.config.missing import known, need
from batchlens.corpus.paths import prefix_of
from batchlens.errors import DataError, SettingError
from batchlens.plan.run_plan import RunPlan
from batchlens.run.history import History
from batchlens.run.job import Job
from batchlens.run.stream import Stream
from batchlens.run.text import RunText
from batchlens.run.window import Window
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs


class Run:
    """A training run's data. Nothing is opened or built until something is asked of it."""

    def __init__(
        self, inputs: Inputs, history: History | None = None, job: int | None = None
    ) -> None:
        self.inputs = inputs
        self.history = history or History(inputs)
        chosen = (self.history.jobs[0].plan.config[settings.JOB] or 1) - 1 if job is None else job
        self.job_numbers = self.history.jobs_with_same_order(chosen)
        """The jobs that this view follows: by default the first, and those that kept its order."""
        self.job: Job = self.history.jobs[self.job_numbers[-1]]
        self.plan: RunPlan = self.job.plan
        self.config: Config = self.plan.config
        self.origin: Run | None = None
        """For the stored documents of a corpus, the run that they were opened from."""
        self._streams: dict[str, Stream] = {}
        self._views = {self.job_numbers: self}

    # The public API.

    def window(self, sample: int, stream: str = "train", iteration: int | None = None) -> Array:
        """The `seq_length + 1` tokens of one sample id. See `read` for `iteration`."""
        return self.read(sample, stream, iteration).tokens.copy()

    def batch(self, iteration: int, stream: str = "train") -> Array:
        """The windows of an iteration (from 1), one a row: by micro-step, then rank, then slot."""
        source = self.at(iteration).stream(stream)
        windows = source.read(source.samples_of(iteration))
        if len(set(np.diff(windows.bounds).tolist())) > 1:
            raise DataError(
                f"The windows of iteration {iteration:,} differ in length: run `batchlens verify`"
            )
        width = windows.bounds[1] if len(windows) else source.window_length or 0
        return windows.tokens.reshape(len(windows), width).copy()

    def samples(self, iteration: int, stream: str = "train") -> Array:
        """The sample ids of the rows of `batch`."""
        return self.at(iteration).stream(stream).samples_of(iteration)

    def iterations(self, sample: int, stream: str = "train") -> list[int]:
        """Every iteration that read a sample id."""
        self.stream(stream).check_samples(range(sample, sample + 1))
        return [int(iteration) for iteration in self.stream(stream).readers(ints([sample]))[1]]

    def read(self, sample: int, stream: str = "train", iteration: int | None = None) -> Window:
        """A window, with the documents that it was cut from.

        After a restart that changed the order, a sample id names another window. `iteration`
        picks the order that held then.
        """
        source = (self if iteration is None else self.at(iteration)).stream(stream)
        source.check_samples(range(sample, sample + 1))
        return source.read(ints([sample]))[0]

    def decode(self, tokens: Sequence[int] | Array) -> str:
        """Tokens as text, special tokens included."""
        return self.text.require_vocabulary().decode(np.asarray(tokens, np.int64))

    @property
    def train_iters(self) -> int | None:
        """None if the run's length is not known."""
        need(self.plan.undecided)
        return need(self.job.train_iters)

    def __repr__(self) -> str:
        return f"<Run {' '.join(self.inputs.arguments.words)}>"

    # For the analyses and the front ends.

    def at(self, iteration: int) -> "Run":
        """Return the view that holds at an iteration, which a restart may have changed."""
        number = self.history.number_at(iteration)
        if (numbers := self.history.jobs_with_same_order(number)) not in self._views:
            self._views[numbers] = view = Run(self.inputs, self.history, number)
            view._views = self._views
        return self._views[numbers]

    def views(self) -> list["Run"]:
        """Return a view for each order that the run read, from first to last."""
        return list(dict.fromkeys(self.at(job.resumed_after + 1) for job in self.history.jobs))

    def stream(self, name: str = "train") -> Stream:
        if name not in settings.STREAMS:
            raise SettingError(f"{name!r} is not one of the streams {', '.join(settings.STREAMS)}")
        if name not in self._streams:
            self._streams[name] = Stream(name, self.history, self.job_numbers)
        return self._streams[name]

    def streams(self) -> list[Stream]:
        """Return the streams that exist, and that the settings are enough for."""
        need(self.stream(self.plan.default_stream).dataset_or_missing)
        streams = map(self.stream, settings.STREAMS)
        return [stream for stream in streams if known(stream.dataset_or_missing)]

    def documents_of(self, prefix: Path) -> "Run":
        """Return a corpus's own documents in stored order, shown with this run's tokenizer."""
        plain = Run(Inputs.read(Arguments((str(prefix),))))
        plain.text, plain.origin = replace(self.text, corpus=prefix), self
        return plain

    @cached_property
    def prefixes(self) -> list[Path]:
        """Every corpus that was named in any way, whether or not it exists."""
        plans = [self.plan, *(job.plan for job in self.history.jobs)]
        lists = (known(stream.corpora) or () for plan in plans for stream in plan.streams.values())
        paths = dict.fromkeys(listed.path for corpora in lists for listed in corpora)
        self.config.absent_corpora(list(paths))  # It looks for them side by side.
        found = map(self.config.corpus_prefix, paths)
        return list(dict.fromkeys([*found, *map(prefix_of, self.inputs.corpora)]))

    @cached_property
    def text(self) -> RunText:
        return RunText.of(self.plan, next(iter(self.prefixes), None))
