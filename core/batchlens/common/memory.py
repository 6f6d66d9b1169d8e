"""How much memory this process may still take before something kills it."""

import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

from batchlens.common.phrases import byte_size
from batchlens.errors import BatchlensError

PROC = Path("/proc")
CGROUPS = Path("/sys/fs/cgroup")


class TooLarge(BatchlensError):
    """A build would need more memory than this process is allowed."""


def allowance() -> tuple[int, str]:
    """Return how many more bytes this process may use, and which limit decides that."""
    return min([(2**62, "nothing"), *_machine(), *_ulimits(), *_cgroups()])


def require(needed: int, work: str, cacheable: bool = True) -> None:
    allowed, bound = allowance()
    if needed > allowed:
        srun = f"srun --mem={needed // 2**30 + 2}G"
        once = (
            f"Build it once in a batch job that shares your cache folder: {srun} batchlens cache "
            "build SOURCE [flags]"
        )
        raise TooLarge(
            f"{work} needs about {byte_size(needed)} of memory, and {bound} leaves "
            f"{byte_size(max(0, allowed))}. {once if cacheable else f'Run this under {srun}'}"
        )


def _figure(path: Path, pattern: str) -> int | None:
    with suppress(OSError):
        match = re.search(pattern, path.read_text(), re.MULTILINE)
        if match:
            return int(match[1])
    return None


def _machine() -> Iterator[tuple[int, str]]:
    available = _figure(PROC / "meminfo", r"^MemAvailable: +(\d+)")
    if available:
        yield 1024 * available, "the machine"


def _ulimits() -> Iterator[tuple[int, str]]:
    bounds = (
        (resource.RLIMIT_AS, "VmSize", "ulimit -v"),
        (resource.RLIMIT_DATA, "VmData", "ulimit -d"),
    )
    for kind, usage, name in bounds:
        limit = resource.getrlimit(kind)[0]
        if limit != resource.RLIM_INFINITY:
            yield limit - 1024 * (_figure(PROC / "self/status", rf"^{usage}:\s+(\d+)") or 0), name


def _cgroups() -> Iterator[tuple[int, str]]:
    try:
        memberships = (PROC / "self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if "memory" in controllers.split(","):
            root, limit_files, used = CGROUPS / "memory", ["memory.limit_in_bytes"], "total_rss"
        elif not controllers:
            # Past memory.high nothing is killed, but the whole session nearly stops.
            root, limit_files, used = CGROUPS, ["memory.max", "memory.high"], "anon"
        else:
            continue
        group = Path(path.lstrip("/"))
        levels = (group, *group.parents)  # A user's slice binds every session in it.
        for level, limit_file in product(levels, limit_files):
            limit = _figure(root / level / limit_file, r"^(\d+)")
            if limit:
                taken = _figure(root / level / "memory.stat", rf"^{used} (\d+)") or 0
                yield limit - taken, "the cgroup"
