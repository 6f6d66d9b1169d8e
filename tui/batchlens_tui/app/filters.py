"""The last things that happen to a line on its way to the terminal."""

import re

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

_STAND_INS = {
    "─–—": "-",
    "━": "=",
    "╸": "-",
    "│┃║▌▐▎▊┤": "|",
    "╌░": ".",
    "╵": "'",
    "╳": "X",
    "■": "#",
    "•○": "o",
    "◆": "c",
    "↻": "R",
    "∞": "8",
    "←": "<",
    "╭╮╰╯┌┐└┘┏┓┗┛": "+",
    "▁▂": "_",
    "▃▄": "-",
    "▅▆": "=",
    "▇█": "#",
    "⟦": "[",
    "⟧": "]",
    "·": ".",
    "…": "~",
    "▶▸→": ">",
    "▾▼↓": "v",
    "▲↑": "^",
    "✓●": "*",
    "✗⚠": "!",
    "×": "x",
    "⚑": "M",
    "≠": "#",
    "−": "-",
    "├└": "+",
}
_TABLE = {ord(glyph): stand_in for glyphs, stand_in in _STAND_INS.items() for glyph in glyphs}


_UPPER_DOTS, _LOWER_DOTS = 0b00011011, 0b11100100


def _for_braille(dots: int) -> str:
    if not dots & _LOWER_DOTS:
        return "'"
    return ":" if dots & _UPPER_DOTS else "."


_TABLE |= {0x2800 + dots: _for_braille(dots) for dots in range(256)}

_CONTROL = re.compile("[\\x00-\\x1f\\x7f-\\x9f\\u2028-\\u202e\\u2066-\\u2069]")


class Harmless(LineFilter):
    """Our panels escape what they draw. Textual's own widgets, such as Input, do not."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            s if s.text.isprintable() else Segment(_CONTROL.sub("", s.text), s.style)
            for s in segments
        ]


class AsciiOnly(LineFilter):
    """For terminals that cannot show UTF-8: every glyph becomes ASCII of the same width."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [s if s.text.isascii() else Segment(_plain(s.text), s.style) for s in segments]


def _plain(text: str) -> str:
    return "".join(c if c.isascii() else "?" * cell_len(c) for c in text.translate(_TABLE))
