"""What a trainer must answer, and the answers that most of them share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from batchlens.common.arrays import Ints
from batchlens.config import settings as shared
from batchlens.config.config import Affects, Config, Setting
from batchlens.config.settings import STREAMS
from batchlens.corpus.paths import is_corpus, prefix_of
from batchlens.corpus.reader import Corpus, open_corpus
from batchlens.errors import DataError, MissingSetting, SettingError, TrainerStops
from batchlens.order.dataset import Dataset, WeightedCorpus
from batchlens.order.epochs import has_tokens
from batchlens.order.mapped import mapped_dataset
from batchlens.order.samplers import Sampler, Sequential
from batchlens.order.shuffled import ShuffledDataset, Shuffling
from batchlens.order.trainer_maps import MapFiles, MappedRun, PartLabel, plain_stem
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.schedule.batch_sizes import Resume
from batchlens.text.loading import TokenizerHabits

LoggedArguments = Mapping[str, tuple[str, ...]]
"""A log's arguments by name, each as the words that a flag would take."""


class Trainer(ABC):
    """One version of one trainer, holding one run's settings."""

    name: ClassVar[str]
    versions: ClassVar[tuple[str, ...]] = ("",)
    default_version: ClassVar[str] = ""
    signs: ClassVar[frozenset[str]] = frozenset()
    """Flags that do not affect the data, but that no other trainer has."""
    needs_evidence: ClassVar[bool] = False
    """True for one that must be named, and never answers for "all trainers"."""
    first_step: ClassVar[int | None] = None
    """Set if its users number steps from this, and not as iterations."""
    always_logged: ClassVar[tuple[Setting[Any], ...]] = (shared.SEED, shared.SPLIT)
    """If a log lacks one of these, the row was lost, and the default would be a guess."""
    most_corpora: ClassVar[int] = 254

    def __init__(self, config: Config, version: str, mapped: MappedRun | None = None) -> None:
        self.version = version
        self.mapped = mapped
        self.config = config  # `defaults` may look at what was given.
        self.config = config.with_defaults({shared.DATA_PARALLEL_SIZE: "1", **self.defaults()})
        self._corpora: dict[str, Corpus] = {}
        self._datasets: dict[str, Dataset | None] = {}

    # What it is given.

    @classmethod
    @abstractmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        """Those that this version has, beyond the ones that every trainer shares."""

    @classmethod
    def version_in_log(cls, arguments: LoggedArguments, iteration_line: str) -> str | None:
        """The version that wrote such a log; "" if it cannot be told; None if it is not ours."""
        return None

    @classmethod
    def flags_in_log(cls, arguments: LoggedArguments) -> LoggedArguments:
        """Undo what the trainer did to its flags before it printed them."""
        return arguments

    @classmethod
    def flags_in_lines(cls, flags: LoggedArguments, version: str, logged: Ints) -> LoggedArguments:
        """What only the numbers of the iterations that were logged can tell."""
        return {}

    @classmethod
    def wrote(cls, label: PartLabel) -> bool:
        """Whether no other trainer labels its index maps like this."""
        return False

    def defaults(self) -> Mapping[Setting[Any], str]:
        return {}

    def check_settings(self) -> None:  # noqa: B027
        """Raise where the trainer would refuse its flags."""

    def remarks(self) -> Iterator[str]:
        """A line for each setting that does not do what its name suggests."""
        yield from ()

    @property
    def tokenizer_habits(self) -> TokenizerHabits:
        return TokenizerHabits()

    @property
    def version_assumed(self) -> bool:
        return bool(self.version) and shared.TRAINER_VERSION not in self.config

    # Sample ids to windows.

    @abstractmethod
    def portions(self, stream: str) -> list[WeightedCorpus]:
        """The stream's corpora, without opening them."""

    @abstractmethod
    def num_samples(self, stream: str) -> int | None:
        """The samples that the stream is built for."""

    @abstractmethod
    def build(self, stream: str, num_samples: int | None) -> Dataset | None:
        """None if the stream does not exist. Nothing is shuffled until a sample is read."""

    def check_data(self, stream: str) -> None:
        """Raise where this stream would keep the trainer from starting, whichever is looked at."""
        for listed in self.portions_built(stream):
            corpus = self.corpus(listed.path)
            if not has_tokens(corpus, listed.cut(len(corpus))):
                raise TrainerStops(
                    f"the {listed.name} range of {corpus.prefix} ({len(corpus):,} documents) "
                    "holds no tokens: check its split"
                )

    def dataset(self, stream: str) -> Dataset | None:
        if self.mapped is None:
            _ = self._data_checked
        return self.unchecked_dataset(stream)

    def unchecked_dataset(self, stream: str) -> Dataset | None:
        if stream not in self._datasets:
            if self.mapped:
                self._datasets[stream] = mapped_dataset(self.mapped, stream, self.corpus)
            elif self.has_stream(stream):
                self._datasets[stream] = self.build(stream, self.num_samples(stream))
        return self._datasets.get(stream)

    def has_stream(self, stream: str) -> bool:
        if self.mapped:
            return stream in self.mapped.streams
        portions = self.portions(stream)
        return any(listed.cut(len(self.corpus(listed.path))) for listed in portions)

    def portions_built(self, stream: str) -> list[WeightedCorpus]:
        """All that the trainer builds for a stream, including any that `--stream` cannot name."""
        return self.portions(stream) if self.has_stream(stream) else []

    def listed_portions(self, stream: str) -> list[WeightedCorpus]:
        if not self.mapped:
            return self.portions(stream)
        label = self.mapped.streams.get(stream)
        return [WeightedCorpus(part.path, part.name) for part in (label.parts if label else ())]

    def prefix(self, path: str) -> Path:
        if "://" in path and self.config.moved(path) == path:
            raise SettingError(
                f"{path} is in object storage, which is not modelled. A local copy gives the "
                "same order: name it with --path-map"
            )
        return prefix_of(self.config.locate(path, is_corpus))

    def corpus(self, path: str) -> Corpus:
        if path not in self._corpora:
            self._corpora[path] = open_corpus(self.prefix(path))
        return self._corpora[path]

    @cached_property
    def shuffling(self) -> Shuffling:
        seq_length, seed = self.config.require(shared.SEQ_LENGTH), self.config.require(shared.SEED)
        find = (lambda _: None) if self.config[shared.RECOMPUTE] else self.find_maps
        return Shuffling(seq_length, seed, find)

    def find_maps(self, part: ShuffledDataset) -> MapFiles | None:
        """The index maps that the trainer would load for this part, if they exist."""
        return self.plainly_named_maps(part)

    def plainly_named_maps(self, part: ShuffledDataset, suffix: str = "") -> MapFiles | None:
        prefix = part.corpus.prefix
        for folder in (*self.config.map_folders, prefix.parent):
            name = (
                folder / prefix.name,
                part.listed.name,
                part.num_samples,
                part.seq_length,
                part.seed,
            )
            if files := MapFiles.at(plain_stem(*name) + suffix):
                return files
        return None

    # Iterations to sample ids.

    @property
    def global_batch_size(self) -> int:
        return self.config.require(shared.GLOBAL_BATCH_SIZE)

    @property
    def train_iters(self) -> int | None:
        return self.config[shared.TRAIN_ITERS]

    @abstractmethod
    def training(self, resume: Resume) -> BatchSchedule:
        """The iterations of one job, to the end of the run."""

    def evaluations(self, stream: str, training: BatchSchedule, resume: Resume) -> BatchSchedule:
        """What one job's valid or test loader reads. `resume` counts that stream's samples."""
        raise MissingSetting(f"--trainer is needed to tell when the {stream} stream was read")

    def sampler(self, stream: str) -> Sampler:
        return Sequential()

    def loader_length(self, dataset: Dataset) -> int:
        """The samples that the loader believes the dataset to have."""
        return dataset.length

    def seating(self, stream: str) -> tuple[int, int] | None:
        """(micro-batch size, ranks), if both are known."""
        micro, ranks = map(self.config.known, (shared.MICRO_BATCH_SIZE, shared.DATA_PARALLEL_SIZE))
        return (micro, ranks) if micro and ranks else None

    def skip_advice(self, batches: list[int], schedule: BatchSchedule) -> tuple[str | None, str]:
        """The flag that keeps these iterations' batches from the model, and a line about it."""
        return None, f"{self} has no flag that skips iterations."

    def deciding(self, stream: str) -> dict[str, object]:
        """The values that a restart must keep for the stream's sample ids to mean the same."""
        kinds = {Affects.ORDER, Affects.CORPORA}
        kinds |= set() if stream == "train" else {Affects.EVALUATION}
        values: dict[str, object] = {
            setting.flag: given.value
            for setting, given in self.config.values.items()
            if setting.affects in kinds and given.value is not False
        }
        with suppress(MissingSetting):
            values["the samples requested"] = self.num_samples(stream)
        return {"the trainer": str(self), **values}

    @cached_property
    def _data_checked(self) -> bool:
        for stream in STREAMS:
            # Only the stream that is looked at needs all its settings, and its files.
            with suppress(MissingSetting, DataError):
                if (count := len(self.portions(stream))) > self.most_corpora:
                    raise TrainerStops(
                        f"a blend of {count:,} corpora is over its limit of {self.most_corpora:,}"
                    )
                self.check_data(stream)
        return True

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()
