"""python -m benchmarks [NAME...]: needs about 25 GB of disk, under TMPDIR, and 12 GB of memory."""

import compileall
import importlib
import os
import sys
import tempfile
from pathlib import Path

import batchlens
import batchlens_tui

NAMES = (
    "order",
    "blend",
    "scale",
    "app",
    "log",
    "events",
    "jobs",
    "verify",
    "triage",
    "evidence",
    "zoom",
    "streaming",
    "queries",
    "hits",
    "remote",
    "merge",
    "olmo",
    "trace",
    "clean",
)

# As an install does. A checkout may have no bytecode, and would compile at every start.
for package in (batchlens, batchlens_tui):
    compileall.compile_dir(package.__path__[0], quiet=1)

for name in sys.argv[1:] or NAMES:
    with tempfile.TemporaryDirectory(prefix="batchlens-bench-") as folder:
        print(f"\n{name}", flush=True)
        os.environ["BATCHLENS_CACHE_DIR"] = f"{folder}/cache"
        os.environ["XDG_DATA_HOME"] = f"{folder}/user-data"
        os.environ["XDG_STATE_HOME"] = f"{folder}/user-state"
        importlib.import_module(f"benchmarks.{name}").run(Path(folder))
