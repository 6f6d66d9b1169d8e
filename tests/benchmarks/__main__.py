"""python -m benchmarks [NAME...]: needs about 25 GB of disk, under TMPDIR, and 12 GB of memory."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

NAMES = ("order", "blend", "app", "log", "verify", "zoom", "merge")

for name in sys.argv[1:] or NAMES:
    with tempfile.TemporaryDirectory(prefix="batchlens-bench-") as folder:
        print(f"\n{name}", flush=True)
        os.environ["BATCHLENS_CACHE_DIR"] = f"{folder}/cache"
        importlib.import_module(f"benchmarks.{name}").run(Path(folder))
