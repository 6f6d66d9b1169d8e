"""python -m examples: rewrite the output under each `$ batchlens …` of the docs.

An output with a line `…` keeps its numbers of lines before and after that line. Any other is whole.
"""

import contextlib
import io
import os
import re
import shlex
import tempfile
from pathlib import Path

import example_files
from batchlens.demo import make_demo
from batchlens_tui.cli import execute

DOCS = Path(__file__).parent.parent / "docs"
PAGES = (DOCS / "commands.md", DOCS / "recipes.md")
EXAMPLE = re.compile(r"(?m)^\$ (?P<command>batchlens .*)\n(?P<output>(?:(?!\$ |```).*\n)*)")
GAP = "…"

_NUMBER = re.compile(r"\d[\d,]*(\.\d+)?([KM]\b| [kMG]?B\b)?|(?<= )-(?= |$)")
_FROM_THE_DEMO = re.compile(r'"[^"]*"|\((?:[a-z-]+, )*[a-z-]+\)(?=:)')  # Quotes, triage's signals.
_WINDOW_HEADING = re.compile(r"(=== .*?:).* ===")


def run(command):
    """Return the exit status, and the lines of both streams as a terminal would show them."""
    command, _, output_file = command.partition(" > ")
    screen = io.StringIO()
    out = io.StringIO() if output_file else screen
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(screen):
        status = execute(shlex.split(command, comments=True)[1:])
    if output_file:
        Path(output_file).write_text(out.getvalue(), "utf-8")
    text = screen.getvalue().replace(os.environ["BATCHLENS_CACHE_DIR"], "~/.cache/batchlens")
    text = text.replace(os.getcwd(), "/runs/demo")
    return status, [line.rstrip() for line in text.splitlines()]


def shortened(lines, like):
    if GAP not in like:
        return lines
    before = like.index(GAP)
    after = len(like) - before - 1
    return [*lines[:before], GAP, *lines[max(before, len(lines) - after) :]]


def wording(lines):
    """Return the lines without what varies with the Python that the demo was made from."""
    kept = []
    for line in lines:
        if heading := _WINDOW_HEADING.fullmatch(line):  # The rest is the corpus's own text.
            return [*kept, _NUMBER.sub("0", heading[1])]
        kept.append(" ".join(_NUMBER.sub("0", _FROM_THE_DEMO.sub("", line)).split()))
    return kept


def _rewritten(example):
    _, lines = run(example["command"])
    shown = shortened(lines, like=example["output"].splitlines())
    return "\n".join([f"$ {example['command']}", *shown, ""])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BATCHLENS_CACHE_DIR"] = f"{scratch}/cache"
        os.environ["XDG_DATA_HOME"] = f"{scratch}/data"
        os.chdir(make_demo(Path(scratch, "demo")).parent)
        example_files.add_to(Path())
        for page in PAGES:
            page.write_text(EXAMPLE.sub(_rewritten, page.read_text("utf-8")), "utf-8")
