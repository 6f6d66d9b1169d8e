"""One job's loader: its files, its order and its iterations, held to the run's own records."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import PurePath
from typing import Any, ClassVar

import numpy as np

from batchlens.common import limits
from batchlens.common.arrays import numbers
from batchlens.config import settings as shared
from batchlens.config.config import Config, Setting
from batchlens.errors import SettingError, TrainerStops
from batchlens.findings import assumptions, contradictions
from batchlens.findings.finding import Finding
from batchlens.plan.loader import Loader
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.storage.location import Location
from batchlens.trainers.olmo import settings, stored_orders
from batchlens.trainers.olmo.dataset import Order, ShuffledFiles
from batchlens.trainers.olmo.files import Files
from batchlens.trainers.olmo.instance_filter import InstanceFilter
from batchlens.trainers.olmo.record import Record, Start
from batchlens.trainers.olmo.settings import EPOCHS, TOKENS, Duration
from batchlens.trainers.olmo.shuffle import MOST_ENTRIES
from batchlens.trainers.olmo.walk import Epochs, Walk

# With another value of one of these, the view is of another run than the one recorded.
_DECIDING: tuple[Setting[Any], ...] = (
    *(shared.DATA_PATH, shared.SEED, shared.SEQ_LENGTH, shared.GLOBAL_BATCH_SIZE),
    *(settings.DTYPE, settings.FIRST_EPOCH, settings.FAST_FORWARD),
    *(settings.TARGET_LENGTH, settings.PERMUTATION_SEED),
)
_LENGTHS: tuple[Setting[Any], ...] = (
    *(shared.TRAIN_ITERS, settings.MAX_DURATION, settings.STOP_AT, settings.HARD_STOP),
    *(settings.DROP_LAST, shared.TRAINER_VERSION),
)
_STEPS_PAST_THE_END = 10
_QUICKLY_SHUFFLED = 2**22
_EPOCHS_TRIED = 16  # Beyond the job's own, since a later job may have overwritten the order.
_RANKS_CHECKED = 8
ONE_EPOCH_VERSIONS = ("0.2", "0.3", "0.4")


class ShuffleLoader(Loader):
    """What the two trainers have in common."""

    first_epoch: ClassVar[int]
    stars_only: ClassVar[bool]
    logs_late: ClassVar[bool]
    """Whether a step's metrics may be printed when the next epoch has begun."""

    def __init__(self, config: Config, version: str) -> None:
        self.config, self.version = config, version
        recorded = config.recorded if isinstance(config.recorded, Record) else Record()
        self.overridden = [s for s in _DECIDING if _is_overridden(s, config, recorded)]
        self._recorded = recorded
        self.record = _without_evidence(recorded) if self.overridden else recorded
        self.files = Files(config, self.record, self.stars_only)

    @property
    def batch_size(self) -> int:
        return self.config.require(shared.GLOBAL_BATCH_SIZE)

    @property
    def ranks(self) -> int:
        ranks = self.config.require(shared.DATA_PARALLEL_SIZE)
        if self.batch_size % ranks:
            raise TrainerStops(
                f"a batch of {self.batch_size:,} windows cannot be shared among {ranks:,} ranks"
            )
        return ranks

    @cached_property
    def starts(self) -> list[Start]:
        """Each job's on the line, with the flags laid over them."""
        *earlier, own = self.record.starts
        own = replace(own, batch_size=self.batch_size, epoch=self.config[settings.FIRST_EPOCH])
        if settings.FAST_FORWARD in self.overridden or not self.record.origin:
            own = replace(own, fast_forward=self.config.get(settings.FAST_FORWARD, 0))
        starts = []
        for start in earlier:
            if shared.GLOBAL_BATCH_SIZE in self.overridden or not start.batch_size:
                start = replace(start, batch_size=self.batch_size)
            starts.append(start)
        starts.append(own)
        if starts[0].after and not starts[0].loaded:  # No record tells of the jobs before.
            starts.insert(0, Start(batch_size=starts[0].batch_size))
        return starts

    @cached_property
    def _base_epoch(self) -> int:
        """The trainer's number for the epoch that has sample 0."""
        root = self.starts[0]
        if root.after or root.epoch is None:
            return self.first_epoch
        return min(start.epoch for start in self.starts if start.epoch is not None)

    @cached_property
    def order(self) -> Order:
        instances = sum(part.length for part in self.files.parts)
        if instances > MOST_ENTRIES:
            raise TrainerStops(f"its order holds {MOST_ENTRIES:,} windows, not {instances:,}")
        if self.record.fingerprint:
            self.files.check(self.record.fingerprint)
        if not instances:
            raise TrainerStops("no file holds a whole window")
        seed = self.config.require(shared.SEED)
        return Order(instances, self.files.group, seed + self._base_epoch)

    @cached_property
    def _stored_orders(self) -> list[tuple[Location, int]]:
        if self.config[shared.RECOMPUTE]:
            return []
        return self._find_stored_orders()

    @cached_property
    def epochs(self) -> Epochs:
        instances = self.order.instances
        is_confirmed = bool(self._stored_orders or self.record.fingerprint)
        length = instances - instances % self.batch_size
        return Epochs(instances, length, self._base_epoch, True, True, False, is_confirmed)

    @cached_property
    def _walk(self) -> Walk:
        is_asked_for = bool(self.overridden) and self.starts[-1].after > 0
        walk = Walk(self.epochs, self.config.require(shared.SEQ_LENGTH), is_asked_for)
        walk.through(self.starts)
        last, walk.last_epoch = self._end(walk)
        # A job may have had another length than the config that stands in for its own.
        is_typed = any(_is_typed(setting, self.config) for setting in _LENGTHS)
        reached = 0 if is_typed or self.overridden else self.record.reached
        walk.until(max(last, reached))
        if walk.iteration < reached:
            finding = contradictions.ran_past_the_end(reached, walk.iteration)
            walk.contradictions.append(finding)
            walk.refuse_until(reached, finding.what)
        return walk

    @cached_property
    def schedule(self) -> BatchSchedule:
        return BatchSchedule(self._walk.ranges, self._walk.ending)

    @cached_property
    def dataset(self) -> ShuffledFiles:
        length = self.epochs.length
        reach = self.schedule.reach + self.config.get(shared.CONSUMED_TRAIN_SAMPLES, 0)
        epochs = max(1, -(-reach // max(1, length)))
        rule = self.config.known(settings.INSTANCE_FILTER)
        masks_loss = InstanceFilter(*rule) if rule else None
        return ShuffledFiles(self.files.parts, self.order, length, epochs, masks_loss)

    @property
    def order_values(self) -> Mapping[str, object]:
        # The partial batch that an epoch drops decides where the next epoch's ids begin.
        return {
            shared.GLOBAL_BATCH_SIZE.flag: self.config.known(shared.GLOBAL_BATCH_SIZE),
            "the source mixture": self.record.mixture,
            "the files": self.record.fingerprint and self.record.fingerprint.digest,
        }

    @property
    def is_confirmed(self) -> bool:
        return self.epochs.sizes_confirmed

    def _duration(self) -> Duration:
        iterations = self.config[shared.TRAIN_ITERS]
        if iterations:
            return Duration(iterations, settings.STEPS)
        return self.config.require(settings.MAX_DURATION)

    def _iterations_in(self, duration: Duration, walk: Walk) -> int:
        """`walk` stands where the job begins."""
        if duration.unit == EPOCHS:
            return duration.value * (self.epochs.entries // self.batch_size)
        if duration.unit != TOKENS:
            return duration.value
        length = self.config.require(shared.SEQ_LENGTH)
        left = max(0, duration.value - walk.consumed * length)
        return walk.iteration - (-left // (self.batch_size * length))

    @abstractmethod
    def _end(self, walk: Walk) -> tuple[int, int | None]:
        """Return the last iteration and the last epoch. The sooner one ends the run."""

    @abstractmethod
    def _find_stored_orders(self) -> list[tuple[Location, int]]: ...

    # The evidence.

    def contradictions(self, thorough: bool) -> Iterator[Finding]:
        recorded = self._recorded
        if not recorded.has_log and not recorded.only_a_config:  # A log's are checked elsewhere.
            for setting in self.overridden:
                yield contradictions.overridden(recorded.origin, setting.flag)
        yield from self.record.disagreements
        yield from self._walk.contradictions
        yield from islice(self._against_log(), 1)
        if thorough or self.order.instances <= _QUICKLY_SHUFFLED:
            yield from islice(self._against_indices(2**16 if thorough else 2**8), 1)
        if not thorough:
            return
        for file, epoch in self._stored_orders:
            entry = stored_orders.first_difference(file, self.order, epoch)
            if entry is not None:
                yield contradictions.stored_order(file.path, entry)

    def _against_log(self) -> Iterator[Finding]:
        record, epochs = self.record, self.epochs
        duration = self._duration()
        if record.logged_length and duration.unit == EPOCHS and len(self.starts) == 1:
            ours = duration.value * (epochs.entries // self.batch_size)
            if ours != record.logged_length:
                yield contradictions.iterations_of_epochs(
                    record.log_name, record.logged_length, ours
                )
        for iteration, logged in record.logged_epochs:
            batch = self.schedule.at(iteration)
            if batch and not batch.unknown and not epochs.forgets_epoch:
                ours = epochs.first + batch.position // epochs.length
                if ours > logged or (ours < logged and not self.logs_late):
                    yield contradictions.epoch(record.log_name, iteration, logged, ours)

    def _against_indices(self, most: int) -> Iterator[Finding]:
        folder = self.record.indices_folder
        if not folder or self.config[shared.RECOMPUTE]:
            return
        for rank in range(min(self.ranks, _RANKS_CHECKED)):
            path = folder / f"rank{rank}.tsv.gz"
            for iteration, logged in stored_orders.logged_instances(path, most):
                batch = self.schedule.at(iteration)
                if not batch or batch.unknown:
                    continue
                if not np.isin(logged, self.dataset.instances(numbers(batch.positions))).all():
                    yield contradictions.logged_indices(path, iteration)

    def assumptions(self) -> Iterator[Finding]:
        if self._recorded.only_a_config:
            yield assumptions.never_resumed().taking(shared.JOB.flag, 1)
        elif not self._recorded.has_log and self.starts[-1].after:
            yield assumptions.no_checkpoint(self.starts[-1].after).taking(shared.JOB.flag, 1)
        if not self.config.states(shared.DATA_PARALLEL_SIZE):
            yield assumptions.ranks_within_batch().taking(shared.DATA_PARALLEL_SIZE.flag, 1)
        if not self.epochs.sizes_confirmed and not self.overridden:
            paths = self.files.paths
            yield assumptions.file_sizes(len(paths)).taking(shared.DATA_PATH.flag, " ".join(paths))


class OlmoLoader(ShuffleLoader):
    first_epoch = 0
    stars_only = False
    logs_late = False

    @cached_property
    def _may_start_inside_a_batch(self) -> bool:
        """Then the job reaches entries that an unbroken run would drop."""
        *earlier, own = self.starts
        if own.loaded:
            return bool(own.loaded.windows % self.batch_size)
        return any((start.batch_size or 0) % self.batch_size for start in earlier)

    @cached_property
    def epochs(self) -> Epochs:
        drops_last = bool(self.config[settings.DROP_LAST])
        entries = self.order.instances // self.ranks * self.ranks
        if entries < self.order.instances and not drops_last:
            entries += self.ranks
        length = entries - entries % self.batch_size
        if self._may_start_inside_a_batch:
            length = entries
        forgets_epoch = self.version in ONE_EPOCH_VERSIONS
        is_confirmed = bool(self._stored_orders)
        first = self._base_epoch
        return Epochs(entries, length, first, drops_last, False, forgets_epoch, is_confirmed)

    @property
    def order_values(self) -> Mapping[str, object]:
        values = dict(super().order_values)
        if shared.GLOBAL_BATCH_SIZE in self.config and values[shared.GLOBAL_BATCH_SIZE.flag]:
            is_odd = self._may_start_inside_a_batch
            counts_ranks = is_odd or not self.config.known(settings.DROP_LAST)
            ranks = self.config.known(shared.DATA_PARALLEL_SIZE) if counts_ranks else None
            values["where an epoch ends"] = is_odd, ranks
        return values

    def _end(self, walk: Walk) -> tuple[int, int | None]:
        duration = self._duration()
        iterations = self._iterations_in(duration, walk)
        epochs = -(-iterations // max(1, self.epochs.entries // self.batch_size))
        if self.version in ONE_EPOCH_VERSIONS and duration.unit != EPOCHS:
            epochs = 1
        stop_at = self.config[settings.STOP_AT]
        if not _is_typed(settings.STOP_AT, self.config):
            stop_at = self.config[shared.TRAIN_ITERS] or stop_at
        if stop_at is None:
            stop_at = max(1, iterations) + _STEPS_PAST_THE_END
        return stop_at, max(1, epochs) - 1

    def _find_stored_orders(self) -> list[tuple[Location, int]]:
        saved = [counters.epoch for start in self.starts for counters in start.saved]
        logged = [epoch for _, epoch in self.record.logged_epochs]
        planned = self._duration().value if self._duration().unit == EPOCHS else 0
        epochs = min(max([planned, *saved, *logged]) + _EPOCHS_TRIED, 2**12)
        folders = self.record.order_folders
        return stored_orders.overwritten_order(folders, self.order, epochs, self.batch_size)

    def assumptions(self) -> Iterator[Finding]:
        yield from super().assumptions()
        if shared.TRAINER_VERSION in self.config:
            return
        later = [start for start in self.starts if start.after and start.epoch is None]
        batches = filter(None, (self.schedule.at(start.after + 1) for start in later))
        resumed_late = any(batch.position >= self.epochs.length for batch in batches)
        goes_on = self.schedule.reach > self.epochs.length and self._duration().unit != EPOCHS
        is_open = goes_on and self._recorded.only_a_config
        if (resumed_late or is_open) and not any(epoch for _, epoch in self._stored_orders):
            reason = assumptions.release_of_later_epochs()
            yield reason.taking(shared.TRAINER_VERSION.flag, self.version)


class CoreLoader(ShuffleLoader):
    first_epoch = 1
    stars_only = True
    logs_late = True

    def _end(self, walk: Walk) -> tuple[int, int | None]:
        durations = list(filter(None, [self._duration(), self.config[settings.HARD_STOP]]))
        iterations = [self._iterations_in(d, walk) for d in durations if d.unit != EPOCHS]
        epochs = [duration.value for duration in durations if duration.unit == EPOCHS]
        return min(iterations, default=limits.SAMPLES), min(epochs, default=None)

    def _find_stored_orders(self) -> list[tuple[Location, int]]:
        record = self.record
        must_fit = record.owns_order_folder and not record.fingerprint
        seed = self.config.require(shared.SEED)
        return stored_orders.named_orders(record.order_folders, self.order, seed, must_fit)


def _is_typed(setting: Setting[Any], config: Config) -> bool:
    given = config.values.get(setting)
    return bool(given and not given.implied and given.layer >= 0)


def _is_overridden(setting: Setting[Any], config: Config, record: Record) -> bool:
    if not _is_typed(setting, config) or setting.name not in record.words:
        return False
    given = config.values[setting]
    recorded = record.words[setting.name]
    if setting is shared.DATA_PATH:  # The files may have moved.
        names = [[PurePath(path).name for path in paths] for paths in (recorded, given.words)]
        return names[0] != names[1]
    try:
        return not recorded or bool(setting.read(recorded) != given.value)
    except SettingError:
        return False


def _without_evidence(record: Record) -> Record:
    starts = [replace(each, loaded=None, saved=(), logged_entry=None) for each in record.starts]
    return replace(
        record,
        starts=tuple(starts),
        fingerprint=None,
        order_folders=(),
        indices_folder=None,
        logged_epochs=(),
        logged_length=None,
    )
