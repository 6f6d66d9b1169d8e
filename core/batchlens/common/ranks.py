"""Sharing work among the ranks of a cluster job, through MPI or torch.distributed."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

from batchlens.errors import BatchlensError, SettingError, explain

Result = TypeVar("Result")

PATIENCE = 3600
"""Seconds that a rank waits for the others before it gives up."""
_MPI_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


class RankFailed(BatchlensError):
    """Raised on every rank, so that they all stop at the same step."""


class Ranks:
    """The ranks of a job. This class is a single process; the subclasses add MPI and torch."""

    rank = 0
    size = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, total: int) -> range:
        return range(total * self.rank // self.size, total * (self.rank + 1) // self.size)

    def together(self, work: Callable[[], Result]) -> list[Result]:
        """Run the work on every rank, and return all the results. If one rank fails, all raise."""
        if self.size == 1:
            return [work()]
        try:
            outcome: tuple[Any, str | None] = work(), None
        except Exception as error:
            outcome = None, explain(error)
        outcomes = self._exchange(outcome)
        for rank, (_, failure) in enumerate(outcomes):
            if failure:
                raise RankFailed(f"{failure} (rank {rank})")
        return [result for result, _ in outcomes]

    def by_leader(self, work: Callable[[], Result]) -> Result:
        results: list[Any] = self.together(work if self.leads else lambda: None)
        result: Result = results[0]
        return result

    def leave(self, in_step: bool) -> None:
        """Leave the job. `in_step` is false if this rank failed while the others may be waiting."""

    def _exchange(self, value: Any) -> list[Any]:
        return [value]


class _Mpi(Ranks):
    def __init__(self, patience: int) -> None:
        from mpi4py import MPI

        self._world, self._patience = MPI.COMM_WORLD, patience
        self.rank = self._world.Get_rank()
        self.size = self._world.Get_size()

    def _exchange(self, value: Any) -> list[Any]:
        arrived = self._world.Ibarrier()
        deadline = time.monotonic() + self._patience
        while not arrived.Test():
            if time.monotonic() > deadline:
                raise BatchlensError(
                    f"The other ranks did not answer within {self._patience} s: check their logs"
                )
            time.sleep(0.002)
        return list(self._world.allgather(value))

    def leave(self, in_step: bool) -> None:
        if not in_step and self.size > 1:
            self._world.Abort(2)


class _Torch(Ranks):
    def __init__(self, patience: int, backend: str) -> None:
        import torch.distributed

        self._group = torch.distributed
        self._group.init_process_group(backend, timeout=timedelta(seconds=patience))
        self.rank = self._group.get_rank()
        self.size = self._group.get_world_size()

    def _exchange(self, value: Any) -> list[Any]:
        values = [None] * self.size
        try:
            self._group.all_gather_object(values, value)
        except RuntimeError as error:
            raise BatchlensError("Lost the connection to another rank: check its log") from error
        return values

    def leave(self, in_step: bool) -> None:
        if in_step:
            self._group.destroy_process_group()


def launched(meant: bool = False) -> tuple[str, int]:
    """Return "mpi" or "torch", according to the launcher, and how many ranks it started.

    A batch script sees SLURM_NTASKS too, although it runs alone. So that counts only where
    the user `meant` several ranks, or this is not the first.
    """

    def number(name: str) -> int:
        word = os.environ.get(name, "")
        return int(word) if word.isdecimal() else 0

    if "RANK" in os.environ and number("WORLD_SIZE") > 1 and not any(map(number, _MPI_SIZES[:3])):
        return "torch", number("WORLD_SIZE")
    sizes = [number(name) for name in _MPI_SIZES if name in os.environ]
    in_step = any(name in os.environ for name in ("SLURM_STEP_ID", "SLURM_STEPID"))
    if not sizes and (meant or in_step or number("SLURM_PROCID")):
        sizes = [number("SLURM_NTASKS")]
    return "mpi", max(1, number("PMIX_RANK") + 1, *sizes[:1])


@contextmanager
def joined_ranks(
    tell: Callable[[BaseException], None],
    patience: int = PATIENCE,
    backend: str = "gloo",
    meant: bool = False,
) -> Iterator[Ranks]:
    """Join the job's other ranks. If only this rank fails, `tell` reports it before MPI aborts."""
    ranks = _join(patience, backend, meant)
    try:
        yield ranks
    except RankFailed:
        ranks.leave(in_step=True)
        if ranks.leads:
            raise
        raise SystemExit(2) from None
    except BaseException as error:
        if isinstance(ranks, _Mpi):
            tell(error)
        ranks.leave(in_step=False)
        raise
    ranks.leave(in_step=True)


def _join(patience: int, backend: str, meant: bool) -> Ranks:
    engine, expected = launched(meant)
    if expected == 1 and "PMIX_RANK" not in os.environ:
        return Ranks()
    needs = "torch" if engine == "torch" else "mpi4py (the extra `mpi`) and an MPI library"
    try:
        ranks = _Torch(patience, backend) if engine == "torch" else _Mpi(patience)
    except (ImportError, RuntimeError, ValueError, OSError) as error:
        raise SettingError(
            f"Started as one of {expected} ranks, which needs {needs}: {error}"
        ) from error
    if ranks.size < expected:
        raise SettingError(
            f"The job has {expected} ranks, but MPI sees {ranks.size}: start it with srun "
            "--mpi=pmi2, or with the mpiexec of the MPI that mpi4py was built for"
        )
    return ranks
