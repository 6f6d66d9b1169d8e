import os
import random
import subprocess
from pathlib import Path

from batchlens.errors import DataError
from batchlens.sources.shell.interpreter import follow_script
from batchlens.sources.shell.state import UNKNOWN, State
from generated_scripts import NAMES, SHOWN, generated

ARGUMENTS = ("one", "t wo")


def by_bash(script):
    """Return None for a script in which bash itself finds an error."""
    Path("run.sh").write_text(f"{script}printf '%s\\0' {' '.join(SHOWN)}\n")
    done = subprocess.run(["bash", "run.sh", *ARGUMENTS], capture_output=True, text=True)
    return None if done.stderr else done.stdout.split("\0")[:-1]


def by_us(script):
    Path("run.sh").write_text(f"{script}show {' '.join(SHOWN)}\n")
    try:
        walker = follow_script(Path("run.sh"), ARGUMENTS, State(""))
    except DataError:
        return []
    return next((words[1:] for words in walker.commands if words[:1] == ["show"]), [])


def compared(seeds):
    """Return the values that differ from bash's, and the share of values that are known."""
    Path("words").write_text("p q\nr\n\n")
    wrong, known, count = [], 0, 0
    for seed in seeds:
        script = generated(random.Random(seed))
        if expected := by_bash(script):
            count += len(SHOWN)
            for shown, theirs, ours in zip(SHOWN, expected, by_us(script), strict=False):
                if not UNKNOWN.search(ours):
                    known += 1
                    wrong += [(seed, shown, theirs, ours)] * (ours != theirs)
    return wrong, known / count


def test_each_value_is_that_of_bash_or_unknown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in {*NAMES, *"UHij"} & os.environ.keys():
        monkeypatch.delenv(name)
    wrong, share_known = compared(range(500))
    assert wrong == []
    assert share_known > 0.8
