"""Names for files and folders that are still being written: NAME.HOST.PID.RANDOM.tmp."""

import os
from pathlib import Path

SUFFIX_PATTERN = r"\.(?P<host>.+)\.(?P<pid>\d+)\.[0-9a-f]+\.tmp"


def temporary_name(path: Path) -> Path:
    """Return a name beside `path` that no other job uses, and that says who is writing."""
    return Path(f"{path}.{os.uname().nodename}.{os.getpid()}.{os.urandom(4).hex()}.tmp")
