"""The real process, on a pseudo-terminal."""

import os
import re
import signal

import pytest

from pseudo_terminal import Terminal

STYLE = re.compile(rb"\x1b\[[\d;]*m")


def test_idle_it_writes_nothing_and_keys_typed_ahead_arrive_in_order(demo):
    with Terminal(demo) as terminal:
        terminal.wait_for("Sample 0 ")
        terminal.send("gs500\rjj")
        terminal.wait_for("Sample 502 ")
        terminal.drain(quiet=1)
        terminal.send("j")
        assert len(terminal.wait_for("Sample 503 ") + terminal.drain(quiet=1)) < 8000
        assert terminal.read(timeout=2.5) == b""
        terminal.send("q")
        terminal.drain()
        assert terminal.process.wait(30) == 0


def colours_in(written):
    codes = {
        int(code)
        for style in re.findall(rb"\x1b\[([\d;]+)m", written)
        for code in style.split(b";")
    }
    return {code for code in codes if code >= 30 and code not in (39, 49)}


def test_sixteen_colours_and_none(demo):
    with Terminal(demo, TERM="screen") as terminal:
        colours = colours_in(terminal.wait_for("Sample 0 ") + terminal.drain())
        assert colours
        assert not colours & {38, 48}
    with Terminal(demo, NO_COLOR="1") as terminal:
        assert not colours_in(terminal.wait_for("Sample 0 ") + terminal.drain())


@pytest.mark.parametrize("variables", [{"LC_ALL": "C"}, {"PYTHONIOENCODING": "latin-1"}])
def test_ascii_where_the_locale_is_not_utf8(variables, demo):
    with Terminal(demo, **variables) as terminal:
        written = terminal.wait_for("Sample 0 ")
        terminal.send("sz")
        written += terminal.wait_for("odd windows")
        terminal.send("to")
        assert (written + terminal.wait_for("Run settings") + terminal.drain()).isascii()


@pytest.mark.parametrize("signalled", [True, False])
def test_a_dropped_connection_ends_the_process(signalled, demo):
    with Terminal(demo) as terminal:
        terminal.wait_for("Sample 0 ")
        os.close(terminal.line)
        terminal.line = -1
        if signalled:
            terminal.process.send_signal(signal.SIGHUP)
        assert terminal.process.wait(30) != 0


def test_a_burst_of_keys_lands_in_the_right_fields(demo):
    with Terminal(demo.parent / "docs") as terminal:
        terminal.wait_for("Document 0 ")
        terminal.send("o")
        terminal.wait_for("Run settings")
        terminal.drain()
        terminal.send("neox\t7\t32\t9\t4\r")
        terminal.wait_for("Iteration 1 of 9")
        terminal.send("o")
        assert re.search(rb"seed +7 ", STYLE.sub(b"", terminal.wait_for("Esc") + terminal.drain()))
