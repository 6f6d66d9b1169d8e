import json
import operator
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from support import PROGRAM, words_of

PILE_DOCUMENTS = 134_318_121
PILE_SAMPLES = 146_432_000
# A child inherits its parent's peak memory, so a small process in between does the measuring.
_STOPWATCH = """
import json, os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
figures = time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
print("\\n" + json.dumps([os.waitstatus_to_exitcode(status), *figures]))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    out: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} CPU s, {self.megabytes:,.0f} MB"


def measure(*command, allowed=(0,)):
    words = [sys.executable, "-S", "-c", _STOPWATCH, *words_of(*command)]
    done = subprocess.run(words, capture_output=True, text=True)
    out, _, figures = done.stdout.rstrip().rpartition("\n")
    status, *cost = json.loads(figures)
    assert status in allowed, done.stderr
    return Cost(*cost, out)


def batchlens(*parts, **how):
    return measure(PROGRAM, *parts, **how)


def fastest(times, *command, **how):
    return min(measure(*command, **how) for _ in range(times))


def megatron(**job):
    """Its own figures, which leave out the time and the memory that importing it takes."""
    script = Path(__file__).with_name("megatron_side.py")
    result = json.loads(
        measure([sys.executable, script, json.dumps(job, default=str)]).out.splitlines()[-1]
    )
    return Cost(*result.pop("cost"), ""), result


def pile_lengths(count):
    return (np.random.default_rng(0).lognormal(6.5, 1.3, count) + 1).astype(np.int32)


def settle():
    """So that the writing of the inputs is not charged to whatever runs next."""
    os.sync()


def show(what, figure):
    print(f"  {what:<58}{figure}", flush=True)


def judge(what, figure, unit, relation, target):
    met = {"<": operator.lt, "<=": operator.le, ">=": operator.ge}[relation](figure, target)
    show(
        what,
        f"{figure:,.2f}{unit}  (target {relation} {target}{unit}: {'met' if met else 'MISSED'})",
    )
