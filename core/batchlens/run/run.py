"""Run: what the app, the commands and notebooks talk to."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from batchlens.common.arrays import Array, ints
from batchlens.config import settings
from batchlens.config.config import Config
from batchlens.corpus.paths import prefix_of
from batchlens.corpus.reader import open_corpus
from batchlens.errors import BatchlensError, DataError, MissingSetting, SettingError, explain
from batchlens.run.jobs import History
from batchlens.run.stream import Stream
from batchlens.run.window import Window
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Ambiguous, Inputs
from batchlens.text import fit
from batchlens.text.loading import TokenizerHabits, load_vocabulary
from batchlens.text.vocabulary import Vocabulary
from batchlens.trainers.base import Trainer
from batchlens.trainers.choosing import TrainerUnknown


class Run:
    """A training run's data. Nothing is opened or built until something is asked of it."""

    def __init__(
        self, inputs: Inputs, history: History | None = None, leg: int | None = None
    ) -> None:
        self.inputs = inputs
        self._history, self._leg = history, leg
        self._streams: dict[str, Stream] = {}
        self._eras: dict[range, Run] = {}

    # The public API.

    def window(self, sample: int, stream: str = "train") -> Array:
        """The `seq_length + 1` tokens of one sample id."""
        return self.read(sample, stream).tokens.copy()

    def batch(self, iteration: int, stream: str = "train") -> Array:
        """The windows of an iteration (from 1), one a row: by micro-step, then rank, then slot."""
        source = self.at(iteration).stream(stream)
        windows = source.read(source.samples_of(iteration))
        if len(set(np.diff(windows.bounds).tolist())) > 1:
            raise DataError(
                f"The windows of iteration {iteration:,} differ in length: run `verify`"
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

    def read(self, sample: int, stream: str = "train") -> Window:
        """A window, with the documents that it was cut from."""
        self.stream(stream).check_samples(range(sample, sample + 1))
        return self.stream(stream).read(ints([sample]))[0]

    def decode(self, tokens: Sequence[int] | Array) -> str:
        """Tokens as text, special tokens included."""
        return self.require_vocabulary().decode(np.asarray(tokens, np.int64))

    @property
    def train_iters(self) -> int | None:
        """None if the run's length is not known."""
        return self.trainer.train_iters

    def __repr__(self) -> str:
        return f"<Run {' '.join(self.inputs.arguments.words)}>"

    # Settings.

    @property
    def history(self) -> History:
        if self._history is None:
            self._history = History(self.inputs)
        return self._history

    @cached_property
    def era(self) -> range:
        """The jobs that this view follows: by default the first, and those that kept its order."""
        chosen = (self.inputs.config()[settings.JOB] or 1) - 1
        return self.history.era(chosen if self._leg is None else self._leg)

    def at(self, iteration: int) -> "Run":
        """The view that holds at an iteration: another one, if a restart changed the order."""
        leg = self.history.leg_at(iteration)
        if leg in self.era:
            return self
        era = self.history.era(leg)
        return self._eras.setdefault(era, Run(self.inputs, self.history, leg))

    @cached_property
    def trainer(self) -> Trainer:
        return self.history.trainer("train", self.era)

    @cached_property
    def known_trainer(self) -> Trainer | None:
        with suppress(TrainerUnknown, Ambiguous):
            return self.trainer
        return None

    @property
    def is_training_run(self) -> bool:
        """As opposed to corpora, which are shown as they are stored."""
        return bool(self.known_trainer and (self.trainer.name or self.trainer.mapped))

    @cached_property
    def config(self) -> Config:
        return self.known_trainer.config if self.known_trainer else self.inputs.config()

    @property
    def default_stream(self) -> str:
        return next(iter(self.trainer.mapped.streams)) if self.trainer.mapped else "train"

    def stream(self, name: str = "train") -> Stream:
        if name not in settings.STREAMS:
            raise SettingError(f"{name!r} is not one of the streams {', '.join(settings.STREAMS)}")
        if name not in self._streams:
            history, era = self.history, self.era
            if name == "train":
                schedule = partial(history.training, era)
            else:
                schedule = partial(history.evaluations, name, era)
            self._streams[name] = Stream(name, history.trainer(name, era), schedule)
        return self._streams[name]

    def streams(self) -> Iterator[Stream]:
        """Those that exist, and that the settings are enough for."""
        for name in settings.STREAMS:
            try:
                _ = self.stream(name).dataset
            except BatchlensError:
                if name == self.default_stream:
                    raise
            else:
                yield self.stream(name)

    def documents_of(self, prefix: Path) -> "Run":
        """A corpus's own documents in stored order, shown with this run's tokenizer."""
        plain = Run(Inputs.read(Arguments((str(prefix),))))
        plain.tokenizer, plain.stated_eod_id = self.tokenizer, self.stated_eod_id
        return plain

    @cached_property
    def prefixes(self) -> list[Path]:
        """Every corpus that was named in any way, whether or not it exists."""
        try:
            trainers = [self.trainer]
        except Ambiguous:
            trainers = []
        except TrainerUnknown as unknown:
            # Megatron Core, if it could be that, reads every form of list.
            kind, version = max(unknown.plausible, key=lambda release: release[0].most_corpora)
            trainers = [kind(unknown.config, kind.default_version or version)]
        found = []
        for trainer in trainers:
            for stream in settings.STREAMS:
                with suppress(MissingSetting):
                    found += [trainer.prefix(p.path) for p in trainer.listed_portions(stream)]
        return list(dict.fromkeys([*found, *map(prefix_of, self.inputs.corpora)]))

    # Text.

    @cached_property
    def tokenizer(self) -> tuple[Vocabulary | None, str | None]:
        """The vocabulary that the settings name, or why it cannot be had."""
        habits = self.known_trainer.tokenizer_habits if self.known_trainer else TokenizerHabits()
        try:
            return load_vocabulary(self.config, habits), None
        except (BatchlensError, OSError) as error:
            return None, f"Showing ids, for want of the tokenizer: {explain(error)}"

    @cached_property
    def _text(self) -> tuple[Vocabulary | None, str | None]:
        vocabulary, problem = self.tokenizer
        with suppress(BatchlensError):
            if vocabulary and self.prefixes:
                corpus = open_corpus(self.prefixes[0])
                if why := fit.misfit(vocabulary, corpus):
                    return None, f"Showing ids, as the tokenizer does not fit: {why}"
                if self.stated_eod_id is None and (why := fit.doubt(vocabulary, corpus)):
                    return vocabulary, f"The tokenizer may not be the corpus's: {why}"
        return vocabulary, problem

    @property
    def vocabulary(self) -> Vocabulary | None:
        """The vocabulary to show text with: None if it is missing, or does not fit the data."""
        return self._text[0]

    @property
    def text_problem(self) -> str | None:
        return self._text[1]

    def require_vocabulary(self) -> Vocabulary:
        if self.vocabulary is None:
            cause = (self.text_problem or "").partition(": ")[2] or "give --tokenizer PATH_OR_NAME"
            raise SettingError(f"Text needs a tokenizer: {cause}")
        return self.vocabulary

    @cached_property
    def stated_eod_id(self) -> int | None:
        return self.config[settings.EOD_ID]

    @property
    def eod_id(self) -> int | None:
        stated = self.stated_eod_id
        return self.vocabulary.eod_id if stated is None and self.vocabulary else stated
