"""python -m pictures FOLDER: pictures of the demo, for the README and the docs."""

import asyncio
import io
import os
import re
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme

from batchlens.demo import make_demo
from driving import using

SCENES = {
    "spike": ((132, 38), ["s", "z", *"n" * 7]),
    "browse": ((132, 38), [*"g120", "enter", *"/context manager", "enter"]),
    "timeline": ((132, 38), ["s", "z", "2"]),
    "corpora": ((100, 24), ["3", "j"]),
    "document": ((100, 30), [*"g60", "enter", "j", "enter"]),
    "tokens": ((80, 24), [*"g60", "enter", "t"]),
    "triage": ((100, 30), ["s", "z", "z"]),
    "settings": ((80, 24), ["o"]),
}
# The app uses the terminal's own colours, so a picture has to choose some.
_COLOURS = ["282c34", "e06c75", "98c379", "e5c07b", "61afef", "c678dd", "56b6c2", "abb2bf"]
_PALETTE = [tuple(bytes.fromhex(colour)) for colour in _COLOURS]
THEME = TerminalTheme((30, 33, 39), (215, 219, 226), _PALETTE, [(106, 115, 131), *_PALETTE[1:]])


def svg_of(app, title):
    width, height = app.size
    console = Console(
        width=width, height=height, file=io.StringIO(), force_terminal=True, record=True
    )
    console.print(
        app.screen._compositor.render_update(
            full=True, screen_stack=app._background_screens, simplify=True
        )
    )
    picture = console.export_svg(title=title, theme=THEME, unique_id="t")
    picture = picture.replace("<svg ", '<svg xml:space="preserve" ', 1)
    return re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)  # No fonts from the web.


async def take(folder):
    for name, (size, keys) in SCENES.items():
        # Each scene starts with no marks, and with nothing remembered.
        os.environ["XDG_DATA_HOME"] = os.path.abspath(f"user/{name}/data")
        os.environ["XDG_STATE_HOME"] = os.path.abspath(f"user/{name}/state")
        async with using("train.log", size=size) as user:
            for key in keys:
                await user.press(key)
            (folder / f"{name}.svg").write_text(svg_of(user.app, "batchlens train.log"))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BATCHLENS_CACHE_DIR"] = scratch
        os.chdir(make_demo(Path(scratch)).parent)
        asyncio.run(take(target))
