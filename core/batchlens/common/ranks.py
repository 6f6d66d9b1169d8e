"""Sharing work among the ranks of a cluster job, through MPI or torch.distributed."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from batchlens.errors import BatchlensError, SettingError, explain

Result = TypeVar("Result")

PATIENCE = 3600
"""Seconds that a rank waits for the others before it gives up."""
_MPI_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")
_SET_BY_MPIEXEC = ("OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "MPI_LOCALNRANKS")


class RankFailed(BatchlensError):
    """Raised on every rank, so that they all stop at the same step."""


class Ranks:
    """The ranks of a job. This class is a single process; the subclasses add MPI and torch."""

    rank = 0
    size = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, total: int, unit: int = 1) -> range:
        """Return this rank's part of `range(total)`, cut only at multiples of `unit`."""
        units = -(-total // unit)
        start = units * self.rank // self.size * unit
        stop = units * (self.rank + 1) // self.size * unit
        return range(start, min(stop, total))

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
    """Return "mpi" or "torch", according to the launcher, and how many ranks it started."""
    if _is_under_torchrun():
        return "torch", _number("WORLD_SIZE")
    return "mpi", _mpi_size(meant) or 1


def _number(variable: str) -> int:
    word = os.environ.get(variable, "")
    return int(word) if word.isdecimal() else 0


def _is_under_torchrun() -> bool:
    if "RANK" not in os.environ or _number("WORLD_SIZE") <= 1:
        return False
    if "TORCHELASTIC_RUN_ID" in os.environ:  # Any MPI variables are torchrun's own, inherited.
        return True
    mpi_size = max(map(_number, _MPI_SIZES))
    return not mpi_size or ("LOCAL_RANK" in os.environ and mpi_size < _number("WORLD_SIZE"))


def _mpi_size(meant: bool) -> int | None:
    """Return the number of ranks, or None if only MPI itself can tell.

    A batch script sees SLURM_NTASKS too, although it runs alone. So that counts only where
    the user `meant` several ranks, or this is not the first.
    """
    if _is_in_sruns_shell():
        return 1
    variables = [*_MPI_SIZES, "SLURM_STEP_NUM_TASKS"]
    in_step = "SLURM_STEP_ID" in os.environ or "SLURM_STEPID" in os.environ
    if meant or in_step or _number("SLURM_PROCID"):
        variables.append("SLURM_NTASKS")
    at_least = _number("PMIX_RANK") + 1
    for variable in variables:
        if variable in os.environ:
            return max(at_least, _number(variable))
    if "PMIX_RANK" in os.environ and at_least == 1:
        return None
    return at_least


def _is_in_sruns_shell() -> bool:
    """The shell of `srun -n4 --pty` has the variables of four ranks, but runs a command once."""
    if "SLURM_PTY_PORT" not in os.environ or _number("SLURM_PROCID"):
        return False
    # A launcher that is run in that shell passes the variable on to real ranks.
    if any(variable in os.environ for variable in _SET_BY_MPIEXEC):
        return False
    with suppress(OSError):
        return Path(f"/proc/{os.getppid()}/comm").read_text().strip() != "slurmstepd"
    return True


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
    if expected == 1 and _mpi_size(meant):
        return Ranks()
    needs = "torch" if engine == "torch" else "mpi4py (the extra `mpi`) and an MPI library"
    try:
        ranks = _Torch(patience, backend) if engine == "torch" else _Mpi(patience)
    except (ImportError, RuntimeError, ValueError, OSError) as error:
        if expected == 1:  # Any other ranks refuse to start, and this one does all the work.
            return Ranks()
        raise SettingError(
            f"Started as one of {expected} ranks, which needs {needs}: {error}"
        ) from error
    if ranks.size < expected:
        raise SettingError(
            f"The job has {expected} ranks, but MPI sees {ranks.size}: start it with srun "
            "--mpi=pmi2, or with the mpiexec of the MPI that mpi4py was built for"
        )
    return ranks
