"""The app as a real process on a pseudo-terminal."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
import time
from contextlib import suppress

from support import PROGRAM, words_of


class Terminal:
    def __init__(self, *parts, size=(80, 24), under=(), **variables):
        self.line, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        environment = {
            name: value
            for name, value in os.environ.items()
            if name not in ("COLUMNS", "LINES", "COLORTERM")
        }
        environment |= {"TERM": "xterm", "LC_ALL": "C.UTF-8", **variables}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self.process = subprocess.Popen(
            [*under, *PROGRAM, *words_of(*parts)],
            env=environment,
            start_new_session=True,
            **streams,
        )
        os.close(theirs)
        self.last_output = 0.0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        with suppress(OSError):
            os.close(self.line)

    def send(self, keys):
        os.write(self.line, keys.encode())

    def read(self, timeout):
        with suppress(OSError):
            if select.select([self.line], [], [], timeout)[0]:
                content = os.read(self.line, 2**16)
                self.last_output = time.perf_counter()
                return content
        return b""

    def wait_for(self, text):
        written = b""
        while text.encode() not in written:
            more = self.read(timeout=60)
            assert more, f"{text!r} never came: {written[-2000:]!r}"
            written += more
        return written

    def drain(self, quiet=0.3):
        return b"".join(iter(lambda: self.read(quiet), b""))
