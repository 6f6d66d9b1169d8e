"""Making Rich count cells as tmux does.

Rich gives no cell to a spacing mark, such as most vowel signs of Hindi and Tamil. tmux, screen,
xterm and most other terminals follow the C library, which gives it one. A line of such text would
push the panel's border out. Textual lays the screen out with Rich's table, so that is what we mend.
"""

import unicodedata
from functools import cache

from rich import cells

_rich_table = cells.load_cell_table  # type: ignore[attr-defined]


@cache
def _table_with_spacing_marks(version: str = "auto") -> cells.CellTable:
    table = _rich_table(version)
    widths = []
    for first, last, width in table.widths:
        if width or last - first > 255:  # No long range holds a spacing mark.
            widths.append((first, last, width))
            continue
        for code in range(first, last + 1):
            if unicodedata.category(chr(code)) != "Mc":
                widths.append((code, code, 0))
    return table._replace(widths=widths)


def count_spacing_marks() -> None:
    cells.load_cell_table = _table_with_spacing_marks  # type: ignore[attr-defined]
    cells.get_character_cell_size.cache_clear()
    cells.cached_cell_len.cache_clear()
