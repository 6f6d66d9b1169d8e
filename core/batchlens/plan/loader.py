"""For a trainer whose dataset, length and batches all follow from the sizes of its files."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

from batchlens.findings.finding import Finding
from batchlens.order.dataset import Dataset
from batchlens.schedule.batch_schedule import BatchSchedule


class Loader(ABC):
    """It takes the place of a plan's packing, blending and training. Each step is lazy."""

    @property
    @abstractmethod
    def dataset(self) -> Dataset: ...

    @property
    @abstractmethod
    def schedule(self) -> BatchSchedule:
        """The iterations of the job and of those that it continues, without skips."""

    @property
    @abstractmethod
    def order_values(self) -> Mapping[str, object]:
        """What a restart must keep, beyond the settings of the order, for ids to stay the same."""

    @property
    @abstractmethod
    def is_confirmed(self) -> bool:
        """Whether a record of the trainer's shows that the files are those that it read."""

    @abstractmethod
    def contradictions(self, thorough: bool) -> Iterator[Finding]: ...

    @abstractmethod
    def assumptions(self) -> Iterator[Finding]: ...
