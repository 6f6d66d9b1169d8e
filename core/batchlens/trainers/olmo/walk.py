"""Following the loader through a line of jobs, and holding it to the checkpoints on the way.

An iteration takes the next entries of the epoch's order. If too few remain, the next epoch begins.
A resumed job takes the counters of the checkpoint that it loaded. Where the walk does not arrive at
a checkpoint's counters, the iterations that led there are not known, and it goes on from the saved
ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from batchlens.errors import SettingError, TrainerStops
from batchlens.findings import contradictions
from batchlens.findings.finding import Finding
from batchlens.schedule.batch_schedule import Ending, IterationRange
from batchlens.trainers.olmo.record import Counters, Start

_MOST_EPOCHS = 2**16


@dataclass(frozen=True)
class Epochs:
    entries: int
    """In the order of each."""
    length: int
    """The sample ids of each."""
    first: int
    """The trainer's number for the one that has sample 0."""
    drops_last: bool
    rounds_down: bool
    """Whether a resumed job goes back to a multiple of its batch size."""
    forgets_epoch: bool
    """Whether a resumed job has the first epoch's order, unless its config names the epoch."""
    sizes_confirmed: bool


class Walk:
    def __init__(self, epochs: Epochs, seq_length: int, trusts_starts: bool) -> None:
        self.ranges: list[IterationRange] = []
        self.ending: Ending | None = None
        self.contradictions: list[Finding] = []
        self.iteration = self.consumed = 0
        self.epoch = epochs.first
        self.last_epoch: int | None = None
        self._epochs, self._seq_length, self._trusts_starts = epochs, seq_length, trusts_starts
        self._counter = self._entry = 0
        self._batch_size = 1
        self._order_of: dict[int, int] = {}
        self._checked = Counters("the start", 0, epochs.first, 0)
        self._doubt: str | None = None
        """Why the iterations are not known, until a checkpoint's counters settle that."""
        self._lasting_doubt: str | None = None
        self._offset_kept: tuple[int, str] | None = None
        self._start_is_known = True
        self._pending: list[Counters] = []

    def through(self, starts: Sequence[Start]) -> None:
        """Walk to where the last job begins."""
        for start in starts:
            if start.loaded and start is starts[0]:
                self._adopt(start.loaded)
                self.consumed = (start.loaded.tokens or 0) // self._seq_length
            self.until(start.after)
            self._resume(start)

    def until(self, last: int) -> None:
        while self._pending and self._pending[0].iteration <= last:
            saved = self._pending.pop(0)
            self._advance(saved.iteration)
            self._arrive_at(saved)
        self._advance(last)

    def _resume(self, start: Start) -> None:
        assert start.batch_size
        if start.loaded and start.loaded != self._checked:
            self._arrive_at(start.loaded)
        self._batch_size, self._pending = start.batch_size, list(start.saved)
        self._offset_kept, self._order_of = None, {}
        self.ending = None
        if start.epoch not in (None, self.epoch):
            self.epoch, self._counter = start.epoch or 0, 0
        elif start.epoch is None and self._epochs.forgets_epoch:
            self._order_of = {self.epoch: self._epochs.first}
        self._counter += start.batch_size * start.fast_forward
        self._set_entry()
        is_placed = start.loaded or start.logged_entry is not None or self._trusts_starts
        self._start_is_known = start.is_known or not start.fast_forward or self._trusts_starts
        if start.fast_forward and not (is_placed and self._start_is_known):
            self._doubt = (
                f"the config has fast_forward_batches: {start.fast_forward}, and where the job "
                "began is not known. Name the run's folder, or a checkpoint that the job saved"
            )
        if start.logged_entry is not None and start.logged_entry != self._entry:
            finding = contradictions.first_entry(start.after, start.logged_entry, self._entry)
            self.contradictions.append(finding)
            self._doubt = finding.what
        if start.keeps_offset and start.after and self._entry:
            why = (
                f"with persistent_workers, the job that resumed after iteration {start.after:,} "
                f"kept its offset of {self._entry:,} in later epochs, which is not modelled"
            )
            self._offset_kept = self.epoch, why

    def _set_entry(self) -> None:
        self._entry = self._counter
        if self._epochs.rounds_down:
            self._entry -= self._entry % self._batch_size

    @property
    def batches_left(self) -> int:
        """In this epoch."""
        return max(0, self._epochs.entries - self._entry) // self._batch_size

    def _advance(self, last: int) -> None:
        size = self._batch_size
        while self.iteration < last and not self.ending:
            if not self.batches_left and not self._begin_epoch():
                return
            if self.last_epoch is not None and self.epoch > self.last_epoch:
                return
            count = min(self.batches_left, last - self.iteration)
            epoch = self._order_of.get(self.epoch, self.epoch) - self._epochs.first
            position = epoch * self._epochs.length + self._entry
            first = self.iteration + 1
            batches = IterationRange(first, count, size, position, self.consumed, first)
            self.ranges.append(replace(batches, unknown=self._why_unknown()))
            self.iteration += count
            self.consumed += count * size
            self._counter += count * size
            self._entry += count * size

    def _begin_epoch(self) -> bool:
        """Return False if the run ends here."""
        epochs = self._epochs
        if epochs.entries < self._batch_size:
            raise TrainerStops(
                f"the files hold {epochs.entries:,} windows, which cannot fill one batch of "
                f"{self._batch_size:,}"
            )
        if not epochs.drops_last and self._entry < epochs.entries:
            why = (
                f"the trainer stops at iteration {self.iteration + 1:,}: without data.drop_last, "
                f"the epoch's last batch has only {epochs.entries - self._entry:,} windows"
            )
            self.ending = Ending(why, trainer_stops=True)
            return False
        if self.epoch - epochs.first >= _MOST_EPOCHS:
            raise SettingError(
                f"The run has over the limit of {_MOST_EPOCHS:,} epochs. Check its length, and "
                "that no file is missing"
            )
        self.epoch += 1
        self._counter = self._entry = 0
        return True

    def _why_unknown(self) -> str | None:
        if self._offset_kept and self.epoch > self._offset_kept[0]:
            return self._offset_kept[1]
        return self._lasting_doubt or self._doubt

    def _arrive_at(self, saved: Counters) -> None:
        if self._offset_kept and saved.epoch > self._offset_kept[0] and saved.windows:
            pass  # The trainer's own epochs were shorter, and those iterations are already refused.
        elif self._is_at(saved):
            if self._start_is_known:  # The counters do not tell when batches were passed over.
                self._relabel(self._doubt, None)
        else:
            self._refuse_stretch(saved)
        self._doubt = None
        self._adopt(saved)

    def _is_at(self, saved: Counters) -> bool:
        if self.iteration != saved.iteration:
            return False
        if (self.epoch, self._counter) == (saved.epoch, saved.windows):
            return True
        return not self.batches_left and (self.epoch + 1, 0) == (saved.epoch, saved.windows)

    def _refuse_stretch(self, saved: Counters) -> None:
        crosses_an_epoch = max(self.epoch, saved.epoch) > self._checked.epoch
        doubts_sizes = crosses_an_epoch and not self._epochs.sizes_confirmed
        finding = contradictions.saved_entry(
            saved.origin,
            (saved.windows, saved.epoch),
            since=self._checked.origin,
            ours=(self._counter, self.epoch),
            ends_at=None if self.iteration == saved.iteration else self.iteration,
            doubts_sizes=doubts_sizes,
        )
        self.contradictions.append(finding)
        why = finding.what
        if doubts_sizes:
            self._lasting_doubt = why
        self._relabel(None, why)
        self._relabel(self._doubt, why)
        self.refuse_until(saved.iteration, why)

    def refuse_until(self, last: int, why: str) -> None:
        """Add iterations that the run had, although the walk ended before them."""
        count, first = last - self.iteration, self.iteration + 1
        if count > 0:
            batches = IterationRange(first, count, self._batch_size, 0, self.consumed, first)
            self.ranges.append(replace(batches, unknown=why))
            self.iteration, self.consumed = last, batches.consumed_after
            self.ending = None

    def _relabel(self, old: str | None, new: str | None) -> None:
        """Change why the iterations since the last checkpoint are unknown."""
        for place in range(len(self.ranges) - 1, -1, -1):
            batches = self.ranges[place]
            if batches.last <= self._checked.iteration:
                return
            if batches.unknown == old:
                self.ranges[place] = replace(batches, unknown=new)

    def _adopt(self, saved: Counters) -> None:
        self.iteration, self.epoch, self._counter = saved.iteration, saved.epoch, saved.windows
        self._set_entry()
        self._checked = saved
        self.ending = None
