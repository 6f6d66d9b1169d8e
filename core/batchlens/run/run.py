"""Run: what the app, the commands and notebooks talk to."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from batchlens.common.arrays import Array, ints
from batchlens.config.config import Config
from batchlens.config.missing import known, need
from batchlens.config.settings import TOKENIZER
from batchlens.corpus.paths import prefix_of
from batchlens.corpus.protocol import Corpus
from batchlens.corpus.reader import open_corpus
from batchlens.corpus.token_file import TokenFile
from batchlens.errors import DataError, SettingError
from batchlens.plan.run_plan import RunPlan
from batchlens.run.history import History
from batchlens.run.segment import Segment
from batchlens.run.stream import Stream
from batchlens.run.text import RunText
from batchlens.run.window import Window
from batchlens.sources.arguments import Arguments
from batchlens.sources.detect import corpora_named
from batchlens.sources.inputs import Inputs
from batchlens.sources.logs.training_log import TrainingLog


class Run:
    """A training run's data, along one line of its tree of jobs.

    Nothing is opened or built until something is asked of it.
    """

    def __init__(self, inputs: Inputs, last_job: int | None = None) -> None:
        self.inputs = inputs
        self.log: TrainingLog | None = inputs.log
        """Seen along this run's line."""
        self.last_job = last_job
        """The number of the job in which the line ends. None for the line that survives."""
        chosen = last_job or inputs.chosen_job
        if inputs.log:
            _check_job(chosen, len(inputs.log.jobs))
            if chosen and not inputs.log.kept_until(chosen):
                self.last_job = chosen
            self.log = inputs.log.along(self.last_job)
        self.history = History(inputs, self.log)
        if not inputs.log:
            _check_job(chosen, len(self.history.jobs))
        self.segments = self._segments()
        """One for each order that the line read, from first to last."""
        self.segment = self._segment_of(chosen)
        """The one whose sample ids are meant where no iteration tells: the first, or `--job`'s."""
        self.plan: RunPlan = self.segment.plan
        self.config: Config = self.plan.config
        self.origin: Segment | None = None
        """For the stored documents of a corpus, where they were opened from."""
        self._lines: dict[int | None, Run] = {self.last_job: self}

    def _segments(self) -> list[Segment]:
        history, starts = self.history, [0]
        for place in range(1, len(history.jobs)):
            if history.change_at(place, "train"):
                starts.append(place)
        ends = pairwise([*starts, len(history.jobs)])
        return [Segment(self, history, range(start, stop)) for start, stop in ends]

    def _segment_of(self, number: int | None) -> Segment:
        for segment in self.segments:
            if any(job.number == number for job in segment.jobs):
                return segment
        return self.segments[0]

    # The public API.

    def window(self, sample: int, stream: str = "train", iteration: int | None = None) -> Array:
        """The tokens of one sample id: mostly `seq_length + 1`. See `read` for `iteration`."""
        return self.read(sample, stream, iteration).tokens.copy()

    def batch(self, iteration: int, stream: str = "train") -> Array:
        """The windows of an iteration (from 1), one a row: by micro-step, then rank, then slot."""
        source = self._stream_at(iteration, stream)
        windows = source.read_tokens(source.samples_of(iteration))
        if len(set(np.diff(windows.bounds).tolist())) > 1:
            raise DataError(
                f"The windows of iteration {iteration:,} differ in length: run `batchlens verify`"
            )
        width = windows.bounds[1] if len(windows) else source.window_length or 0
        return np.require(windows.tokens.reshape(len(windows), width), requirements="W")

    def samples(self, iteration: int, stream: str = "train") -> Array:
        """The sample ids of the rows of `batch`."""
        return self._stream_at(iteration, stream).samples_of(iteration)

    def iterations(self, sample: int, stream: str = "train") -> list[int]:
        """Every iteration that read a sample id."""
        source = self.segment.stream(stream)
        source.check_samples(range(sample, sample + 1))
        return [int(iteration) for iteration in source.readers(ints([sample]))[1]]

    def read(self, sample: int, stream: str = "train", iteration: int | None = None) -> Window:
        """A window, with the documents that it was cut from.

        After a restart that changed the order, a sample id names another window. `iteration`
        picks the order that held then.
        """
        if iteration is None:
            source = self.segment.stream(stream)
        else:
            source = self._stream_at(iteration, stream)
        source.check_samples(range(sample, sample + 1))
        return source.read(ints([sample]))[0]

    def decode(self, tokens: Sequence[int] | Array) -> str:
        """Tokens as text, special tokens included."""
        return self.text.require_vocabulary().decode(np.asarray(tokens, np.int64))

    @property
    def train_iters(self) -> int | None:
        """None if the run's length is not known."""
        need(self.plan.undecided)
        return need(self.segments[-1].job.train_iters)

    def __repr__(self) -> str:
        return f"<Run {' '.join(self.words)}>"

    # For the analyses and the front ends.

    def segment_at(self, iteration: int) -> Segment:
        place = self.history.place_at(iteration)
        return self.segments[bisect_right(self.segments, place, key=lambda s: s.places.stop)]

    def along(self, job: int | None) -> "Run":
        """Return the line that ends in this job, or with None the line that survives."""
        log = self.inputs.log
        if not log:
            return self
        if job == log.latest.number:
            job = None
        if job not in self._lines:
            inputs = self.inputs
            if job is None and inputs.chosen_job and not log.kept_until(inputs.chosen_job):
                inputs = inputs.without_job()
            self._lines[job] = Run(inputs, job)
            self._lines[job]._lines = self._lines
        return self._lines[job]

    def for_iterations(self, first: int, last: int) -> "Run":
        """Return `--job`'s own line if that job ran any of these, and they were rolled back."""
        chosen, log = self.inputs.chosen_job, self.log
        if self.last_job or not (chosen and log):
            return self
        if log.kept_until(chosen) < last and first <= log.jobs[chosen - 1].may_have_reached:
            return self.along(chosen)
        return self

    def _stream_at(self, iteration: int, name: str) -> Stream:
        return self.for_iterations(iteration, iteration).segment_at(iteration).stream(name)

    def take_lines(self, log: TrainingLog) -> bool:
        """Take in the log as it has grown. Return False if it needs a new `Run`."""
        if not self.inputs.log or log.shape != self.inputs.log.shape:
            return False
        for line in self._lines.values():
            line.inputs.log = log
            line.log = log.along(line.last_job)
        return True

    @property
    def words(self) -> list[str]:
        """The sources and flags that open this line again."""
        if self.last_job:
            return self._words_with(self.last_job)
        return self.inputs.arguments.words

    def words_for(self, first: int, last: int) -> list[str]:
        """Return the same, made to give this line's windows for these iterations."""
        if self.for_iterations(first, last) is self:
            return self.words
        return self._words_with(self.history.jobs[-1].number)

    def _words_with(self, job: int) -> list[str]:
        return [*self.inputs.arguments.without_job().words, "--job", str(job)]

    @property
    def checkpoints(self) -> list[int]:
        """The iterations at which this line is known to have saved one, ascending."""
        saved = set(self.log.checkpoints if self.log else ())
        if self.inputs.published:
            saved.update(self.inputs.published.checkpoints)
        named = self.inputs.checkpoint
        if named and named.iteration and self.history.saved_the_checkpoint(named):
            saved.add(named.iteration)
        return sorted(saved)

    def documents_of(self, prefix: Path, origin: Segment | None = None) -> "Run":
        """Return a corpus's own documents in stored order, shown with this run's tokenizer."""
        arguments = Arguments((str(prefix),))
        stored = corpora_named([prefix])
        stored.token_format = (origin or self.segment).config.token_format
        plain = Run(Inputs(arguments, [stored, arguments.flags]))
        plain.text = replace(self.text, corpus=partial(plain.open_corpus, prefix))
        plain.origin = origin or self.segment
        return plain

    def open_corpus(self, prefix: Path) -> Corpus:
        """Open one of `prefixes`, whichever kind of corpus the run reads."""
        if not self.config.token_format:
            return open_corpus(prefix)
        file = self._token_files.get(prefix) or TokenFile(prefix, self.config.token_format)
        len(file)  # This opens it, and raises if it is missing.
        return file

    @cached_property
    def _token_files(self) -> dict[Path, Corpus]:
        files = {}
        for segment in self.segments:
            dataset = known(segment.stream().dataset_or_missing)
            if dataset:
                files.update({part.corpus.prefix: part.corpus for part in dataset.parts})
        return files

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
        published, tokenizer = self.inputs.published, self.config.values.get(TOKENIZER)
        if published and tokenizer and tokenizer.origin == published.name:
            return RunText.of(self.plan, None)  # It is known to fit, and a check costs requests.
        first = partial(self.open_corpus, self.prefixes[0]) if self.prefixes else None
        return RunText.of(self.plan, first)


def _check_job(number: int | None, count: int) -> None:
    if number and number > count:
        raise SettingError(f"--job {number}: the logs hold jobs 1 to {count}")
