"""For terminals that cannot show UTF-8: every glyph becomes ASCII of the same width."""

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

_STAND_INS = {
    "─━–—": "-",
    "│┃║▌▐▎▊": "|",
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
    "▾▼": "v",
    "▲": "^",
    "✓●": "*",
    "✗⚠": "!",
    "×": "x",
}
_TABLE = {ord(glyph): stand_in for glyphs, stand_in in _STAND_INS.items() for glyph in glyphs}


class AsciiOnly(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [s if s.text.isascii() else Segment(_plain(s.text), s.style) for s in segments]


def _plain(text: str) -> str:
    return "".join(c if c.isascii() else "?" * cell_len(c) for c in text.translate(_TABLE))
