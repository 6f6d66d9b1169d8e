"""A window laid out in rows: as text, as tokens with their ids, or as input beside target.

A whole window is wrapped at once, which is cheap, and a row is styled only when it is drawn.
"""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
from rich.cells import cell_len

from batchlens.common.arrays import Array, ints
from batchlens_tui.app.model.rows import Row, cut
from batchlens_tui.app.model.shown_window import LOOKS, ODD, WIDEST_TOKEN, ShownWindow

_TEXT, _IDS, _POSITIONS = "text", "ids", "pos"


class Layout(ABC):
    name: str

    def __init__(self, shown: ShownWindow) -> None:
        self.shown = shown
        self.firsts: list[int] = []
        """The first token of each row."""
        self.rules: dict[int, int] = {}
        """The rows that name a document, each with the number of its section."""

    def row(self, y: int, selected: int | None = None) -> Row:
        if y in self.rules:
            return self.shown.rule(self.rules[y], self.rules[y] == selected)
        return self._row(y)

    @abstractmethod
    def _row(self, y: int) -> Row: ...

    def row_of(self, token: int) -> int:
        return max(0, bisect_right(self.firsts, token) - 1)


class TextLayout(Layout):
    name = "text"

    def __init__(self, shown: ShownWindow) -> None:
        super().__init__(shown)
        safe = cache(lambda piece: shown.safe(piece, "\n\t").replace("\t", "    "))
        pieces = list(map(safe, shown.pieces))
        escaped = np.fromiter(map(str.__ne__, pieces, shown.pieces), bool, len(pieces))
        looks = shown.looks.copy()
        for place in np.flatnonzero(escaped & (looks == 0)).tolist():
            looks[place] = 0 if "\t" in shown.pieces[place] else ODD
        lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
        self._text = "".join(pieces)
        self._looks = np.repeat(looks, lengths)
        offsets = np.append(0, np.cumsum(lengths))
        self._rows: list[range] = []
        starts = []
        for section, tokens in enumerate(shown.sections):
            self.rules[len(self._rows)] = section
            rows = list(self._wrapped(int(offsets[tokens.start]), int(offsets[tokens.stop])))
            self._rows += [range(0), *rows]
            starts += [int(offsets[tokens.start]), *(row.start for row in rows)]
        self.firsts = np.searchsorted(offsets, starts).tolist()
        self._offsets, self._starts = offsets, starts

    def row_of(self, token: int) -> int:
        character = self._offsets[min(token, len(self._offsets) - 1)]
        return max(0, bisect_right(self._starts, character) - 1)

    @cached_property
    def _columns(self) -> Array:
        """The cells taken by the text up to each character."""
        codes = np.frombuffer(self._text.encode("utf-32-le"), np.uint32)
        widths = np.ones(len(codes), np.int64)
        distinct, back = np.unique(codes[codes > 126], return_inverse=True)
        widths[codes > 126] = ints([cell_len(chr(code)) for code in distinct.tolist()])[back]
        return np.append(0, np.cumsum(widths))

    def _wrapped(self, start: int, stop: int) -> Iterator[range]:
        text, columns, width = self._text, self._columns, self.shown.width
        while start < stop:
            full = _as_far_as_fits(columns, start, stop, width)
            end = text.find("\n", start, min(full + 1, stop))
            if end < 0 and full < stop:
                end = text.rfind(" ", start + width // 2, full + 1)
            yield range(start, full if end < 0 else end)
            start = full if end < 0 else end + 1

    def _row(self, y: int) -> Row:
        row = self._rows[y]
        looks = self._looks[row.start : row.stop]
        cuts = [0, *(np.flatnonzero(looks[1:] != looks[:-1]) + 1).tolist(), len(row)]
        return [
            (self._text[row.start + a : row.start + b], LOOKS[looks[a]])
            for a, b in pairwise(cuts)
            if a < b
        ]


class TokenLayout(Layout):
    """Each token above its id, and above its position id where those restart."""

    name = "tokens"

    def __init__(self, shown: ShownWindow) -> None:
        super().__init__(shown)
        known: dict[tuple[str, int], int] = {}
        keys = zip(shown.pieces, shown.window.tokens.tolist(), strict=True)
        self._widths = [
            known.get(key)
            or known.setdefault(key, 1 + max(cell_len(shown.token(place)), len(str(key[1]))))
            for place, key in enumerate(keys)
        ]
        self._lines = [_TEXT, _IDS] if shown.view.vocabulary else [_IDS]
        if shown.mask_rules.resets_positions or shown.mask_rules.cuts_at_documents:
            self._lines.append(_POSITIONS)
            digits = np.char.str_len(shown.masks.position_ids.astype(str))
            self._widths = np.maximum(self._widths, 1 + digits).tolist()
        columns = np.append(0, np.cumsum(self._widths))
        self._gutter = max(len(_POSITIONS), len(str(len(shown.pieces)))) + 2
        self._rows: list[tuple[range, str]] = []
        """Some tokens, and what the row shows of them."""
        room = shown.width - self._gutter
        for section, tokens in enumerate(shown.sections):
            self.rules[len(self._rows)] = section
            self._rows.append((range(0), _TEXT))
            start = tokens.start
            self.firsts.append(start)
            while start < tokens.stop:
                row = range(start, _as_far_as_fits(columns, start, tokens.stop, room))
                self._rows += [(row, line) for line in self._lines]
                self.firsts += [start] * len(self._lines)
                start = row.stop

    def _row(self, y: int) -> Row:
        (places, line), shown = self._rows[y], self.shown
        is_first = line == self._lines[0]
        label = _POSITIONS if line == _POSITIONS else ""
        if is_first:
            label = str(places.start)
        pieces = [(f"{label} ".rjust(self._gutter - 1), "rule")]
        gap = ""
        for place in places:
            text = self._text(place, line)
            style = LOOKS[shown.looks[place]] or ("" if is_first else "quiet")
            if line == _POSITIONS:
                style = "rule"
            edge = ("║", "warn") if place in shown.attention_cuts else (" ", "")
            pieces += [(gap, ""), edge, (text, style)]
            gap = " " * (self._widths[place] - cell_len(text) - 1)
        return pieces

    def _text(self, place: int, line: str) -> str:
        shown = self.shown
        if line == _TEXT:
            return shown.token(place)
        if line == _IDS:
            return str(shown.window.tokens[place])
        if place == shown.view.head.seq_length:  # The last token is only a target.
            return ""
        return str(shown.masks.position_ids[place])


class PairLayout(Layout):
    """One row for each prediction, with its position id."""

    name = "input and target"

    def __init__(self, shown: ShownWindow) -> None:
        super().__init__(shown)
        for section, tokens in enumerate(shown.sections):
            self.rules[len(self.firsts)] = section
            inputs = range(tokens.start, min(tokens.stop, len(shown.window.tokens) - 1))
            self.firsts += [tokens.start, *inputs]

    def _row(self, y: int) -> Row:
        place = self.firsts[y]
        return [
            (f"{self.shown.masks.position_ids[place]:>6} ", "rule"),
            ("║ ", "warn") if place in self.shown.attention_cuts else ("  ", ""),
            *self._cell(place),
            (" → ", "quiet"),
            *self._cell(place + 1),
            (self._remark(place + 1), "odd"),
        ]

    def _remark(self, target: int) -> str:
        window = self.shown.window
        if window.tokens[target] == self.shown.mask_rules.replaced_pad_id:
            return "pad: 0, no loss"
        if self.shown.without_loss[target]:
            return "no loss"
        if window.labels is not None and 0 <= window.labels[target] != window.tokens[target]:
            return f"label {window.labels[target]}"
        return ""

    def _cell(self, place: int) -> Row:
        shown = self.shown
        room = max(4, min(WIDEST_TOKEN + 1, (shown.width - 36) // 2))
        text = cut(shown.token(place), room)
        style = LOOKS[shown.looks[place]].replace("no-loss", "")
        return [
            (f"{shown.window.tokens[place]:>6} ", "quiet"),
            (text, style),
            (" " * (room - cell_len(text)), ""),
        ]


def _as_far_as_fits(columns: Array, start: int, stop: int, width: int) -> int:
    """Where a row ends, given the column at which each item begins. It takes at least one."""
    fitting = int(columns.searchsorted(columns[start] + width, "right")) - 1
    return min(stop, max(start + 1, fitting))


LAYOUTS: tuple[type[Layout], ...] = (TextLayout, TokenLayout, PairLayout)
