"""How the commands write: results to standard output, and notes and progress to standard error."""

import io
import json
import locale
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from threading import RLock
from types import TracebackType
from typing import TYPE_CHECKING, TextIO

from batchlens.common.escapes import escape
from batchlens.common.progress import Observer
from batchlens.errors import DataError, explain

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.4
_WIDEST_COLUMN = 48  # A longer cell pushes its own row, and not the others.
_ASCII = str.maketrans(
    {"×": "x", "→": "->", "·": "-", "–": "-", "█": "#", "…": "~", "⟦": "[", "⟧": "]"}
)
_plain_terminal = False
reader_left = False
"""Whether the pipe of standard output has closed. A check goes on: its status still counts."""


class _ClosedOutput(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def write(self, content: object) -> int:
        raise DataError("Standard output is closed: send it to a file or a pipe")


def prepare() -> None:
    """Pipes get UTF-8 in any locale. A terminal that cannot show it gets ASCII."""
    global _plain_terminal
    _plain_terminal = ascii_only()
    for number in (0, 1, 2):
        if (sys.stdin, sys.stdout, sys.stderr)[number] is None:
            os.open(os.devnull, os.O_RDWR)  # Or the first file that we open would take its number.
    sys.stdout = sys.stdout or io.TextIOWrapper(_ClosedOutput(), write_through=True)
    sys.stderr = sys.stderr or io.StringIO()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def abandon(stream: TextIO) -> None:
    """Drop all that is still to be written to a stream."""
    global reader_left
    reader_left |= stream is sys.stdout
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def flush(quietly: bool = False) -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        abandon(sys.stdout)
        if not (quietly or isinstance(error, BrokenPipeError)):
            raise


def _print(text: str, stream: TextIO) -> None:
    Reporter.make_way(stream)
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        abandon(stream)


def interactive() -> bool:
    """Textual draws on standard error, so that must be the terminal too."""
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def can_ask() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def agrees(statement: object) -> bool:
    """Ask whether to go on. Anything but a yes is a no."""
    Reporter.make_way(sys.stderr)
    print(f"{escape(str(statement))}. Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def ascii_only() -> bool:
    chosen = os.environ.get("BATCHLENS_ASCII")
    if chosen is not None:
        return chosen not in ("", "0")
    # Python turns the C locale into UTF-8 for itself, which the terminal knows nothing of.
    named = os.environ.get("LC_ALL") or os.environ.get("LC_CTYPE") or os.environ.get("LANG") or ""
    encodings = locale.getpreferredencoding(False), os.environ.get("PYTHONIOENCODING") or "utf-8"
    return named in ("C", "POSIX") or not all(name.lower().startswith("utf") for name in encodings)


def print_out(text: str = "", style: str = "", stream: TextIO | None = None) -> None:
    """Lines of a report. Paths and log lines are in them, so they are always escaped."""
    stream = stream or sys.stdout
    on_terminal = stream.isatty()
    plain = on_terminal and _plain_terminal
    text = escape(text.translate(_ASCII) if plain else text, keep="\n", ascii_only=plain)
    if style and on_terminal and not os.environ.get("NO_COLOR"):
        from rich.style import Style

        text = Style.parse(style).render(text)
    _print(text, stream)


def print_err(text: str, style: str = "") -> None:
    print_out(text, style, sys.stderr)


def warn(text: str) -> None:
    print_err(f"WARNING: {text}", "bold yellow")


def complain(error: BaseException) -> None:
    print_err(f"batchlens: {escape(explain(error))}", "bold red")


def print_json(value: object) -> None:
    _print(json.dumps(value, indent=2, default=str), sys.stdout)


def print_json_lines(text: str) -> None:
    """Part of a JSON document in ASCII, which needs no escaping."""
    _print(text, sys.stdout)


def print_table(
    rows: Sequence[Sequence[str]], right: Iterable[int] = (), heading: bool = True
) -> None:
    for number, line in enumerate(table_lines(rows, right)):
        print_out(f"  {line}", "dim" if heading and not number else "")


def table_lines(rows: Sequence[Sequence[str]], right: Iterable[int] = ()) -> Iterator[str]:
    """Never cut or wrapped, so that a path can be copied."""
    widths = [
        max(len(first), *(len(cell) for cell in column if len(cell) <= _WIDEST_COLUMN), 0)
        for first, *column in zip(*rows, strict=True)
    ]
    aligned = set(right)
    for row in rows:
        cells = (
            cell.rjust(w) if n in aligned else cell.ljust(w)
            for n, (cell, w) in enumerate(zip(row, widths, strict=True))
        )
        yield "  ".join(map(escape, cells)).rstrip()


def write_corpus_text(texts: Iterable[str]) -> None:
    """Corpus text: as it is into a file or a pipe, and made harmless for a terminal."""
    on_terminal = sys.stdout.isatty()
    for text in texts:
        if on_terminal:
            Reporter.make_way(sys.stdout)
        sys.stdout.write(escape(text, "\n\t", _plain_terminal) if on_terminal else text)


class Reporter(Observer):
    """Notes, each said once, and a progress bar for work that takes long enough to want one."""

    _current: "Reporter | None" = None

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._task = ""
        self._due = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else float("inf")
        self._said: set[str] = set()
        self._lock = RLock()

    def __enter__(self) -> "Reporter":
        Reporter._current = self
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._hide()
        Reporter._current = None

    @staticmethod
    def make_way(stream: TextIO) -> None:
        if Reporter._current and stream.isatty():
            Reporter._current._hide()

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            print_err(escape(text), "yellow")

    def progress(self, task: str, done: int, total: int) -> None:
        if time.monotonic() < self._due:
            return
        with self._lock:
            self._due = time.monotonic() + 0.1
            bar = self._bar = self._bar or _new_bar()
            if task != self._task:
                self._task = task
                bar.reset(bar.task_ids[0], description=escape(task, ascii_only=_plain_terminal))
            bar.update(bar.task_ids[0], completed=done, total=total or None, refresh=True)

    def _hide(self) -> None:
        with self._lock:
            if self._bar:
                self._bar.stop()
            self._bar, self._task = None, ""
            self._due = max(self._due, time.monotonic() + _QUIET_SECONDS)


def _new_bar() -> "Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        *(() if _plain_terminal else [progress.BarColumn()]),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("")
    bar.start()
    return bar
