"""What 0.2.0 offered to programs, which every later release must still offer."""

import os
import subprocess
import sys
from pathlib import Path

COMMIT = "4ce278e"
RECORD = Path(__file__).with_name("0.2.0.json")


def unpack(folder):
    """Put the release's code there, and return whether git has it."""
    archive = ["git", "-C", Path(__file__).parents[2], "archive", COMMIT, "core", "tui"]
    result = subprocess.run(archive, capture_output=True)
    if not result.returncode:
        Path(folder).mkdir(exist_ok=True)
        subprocess.run(["tar", "-x", "-C", folder], input=result.stdout, check=True)
    return not result.returncode


def run_released(folder, *words):
    """Run Python with the unpacked release in place of today's code."""
    paths = Path(folder, "core"), Path(folder, "tui"), Path(__file__).parents[1]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    return subprocess.check_output([sys.executable, *words], env=variables, text=True)
