"""The form that edits a run's settings, or turns a corpus into a run."""

import os
import re
from collections.abc import Callable
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Label, Static

from batchlens.common.escapes import escape
from batchlens.config import settings
from batchlens.config.config import Setting
from batchlens.errors import SettingError
from batchlens.trainers.registry import NAMES
from batchlens_tui.app.model.completion import complete_path
from batchlens_tui.app.model.dialogs import Form, Typed
from batchlens_tui.app.model.form import EDITED, FIELDS, words_typed
from batchlens_tui.app.panels.canvas import key, retitle
from batchlens_tui.app.panels.picker import Picker

_LONGEST_OBVIOUS_SHAPE = len("PATH")
_PATHS = (settings.DATA_PATH, settings.PATH_MAP, settings.TOKENIZER)


class _Field(Horizontal):
    """A setting's name, its value, and where that came from."""

    def __init__(self, setting: Setting[Any], value: str, origin: str) -> None:
        super().__init__()
        self.setting, self._first_value, self._first_origin = setting, value, origin
        self.editor = (
            Picker(NAMES, value) if setting is settings.TRAINER else _input(setting, value)
        )
        self._label = Label(setting.name.replace("_", " "), classes="name")
        self._origin = Label(Content(escape(origin)), classes="origin")

    def compose(self) -> ComposeResult:
        yield self._label
        yield self.editor
        yield self._origin

    def complete(self) -> bool:
        editor = self.editor
        if self.setting not in _PATHS or not isinstance(editor, Input):
            return False
        if editor.message_queue_size or editor.value == self._first_value:
            return False  # Keys that were typed ahead mean the next field.
        word = re.split(r"[ =]", editor.value)[-1]
        is_whole = os.path.exists(os.path.expanduser(word)) or os.path.exists(f"{word}.idx")
        if not word or (is_whole and not word.endswith("/")):
            return False
        rest = complete_path(word, corpora=True).text.removeprefix(word)
        editor.insert(rest, len(editor.value))
        return bool(rest)

    def on_descendant_focus(self) -> None:
        self._label.add_class("-current")

    def on_descendant_blur(self) -> None:
        self._label.remove_class("-current")

    def on_input_changed(self) -> None:
        self._show_origin()

    def on_picker_changed(self) -> None:
        self._show_origin()

    def _show_origin(self) -> None:
        origin = self._first_origin if self.editor.value == self._first_value else EDITED
        if origin != str(self._origin.content):
            self._origin.update(Content(escape(origin)))
        self._origin.set_class(origin == EDITED, "-edited")


class SettingsForm(ModalScreen[None]):
    DEFAULT_CSS = """
    SettingsForm {
        align: center middle;
        background: $background;
        &:ansi { background: $background; }  /* A modal screen would be transparent. */

        #fields {
            width: 100%;
            max-width: 110;
            height: auto;
            max-height: 100%;
            padding: 0 1;
            border: round $highlight;
            border-title-color: $foreground;
            border-title-style: bold;
            border-subtitle-color: $highlight;
            scrollbar-size-vertical: 1;
        }
        #message { color: $warning; margin-bottom: 1; }

        _Field { height: auto; }
        .name { width: 19; }
        .name.-current { color: $highlight; text-style: bold; }
        Picker { width: 1fr; }
        Input { width: 1fr; margin-left: 1; background: $background; }
        .origin {
            max-width: 25%;
            padding-left: 1;
            text-style: dim;
            text-wrap: nowrap;
            text-overflow: ellipsis;
        }
        .origin.-edited { color: $warning; text-style: none; }
        &.-cramped .origin { display: none; }
    }
    """
    HORIZONTAL_BREAKPOINTS = [(0, "-cramped"), (70, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape,ctrl+c", "back"),
        key("tab", "complete"),
        key("down", "app.focus_next"),
        key("shift+tab,up", "app.focus_previous"),
        # Without priority, these wait until the field has taken the letters typed before them.
        Binding("enter", "submit"),
        Binding("ctrl+t", "compare"),
    ]

    def __init__(self, form: Form) -> None:
        super().__init__()
        self._form = form
        self._message = Static(id="message")
        self._fields = [
            _Field(setting, form.typed.get(setting, ""), form.origins.get(setting, ""))
            for setting in FIELDS
        ]
        self._stop_comparing: Callable[[], object] | None = None

    def compose(self) -> ComposeResult:
        compare = "Ctrl+T compares · " if self._form.on_compare else ""
        with VerticalScroll(id="fields", can_focus=False) as fields:
            keys = f"Arrows move · Enter opens the run · {compare}Esc closes"
            retitle(fields, "Run settings", keys)
            yield self._message
            yield from self._fields

    def on_mount(self) -> None:
        self._say(self._form.problem)

    def on_input_submitted(self) -> None:
        self.action_submit()

    def action_complete(self) -> None:
        """Complete a path that is being typed, or else move on to the next field."""
        if not any(field.complete() for field in self._fields if field.editor is self.focused):
            self.focus_next()

    def action_submit(self) -> None:
        typed = self._checked()
        if typed:
            self.dismiss(None)
            self._form.on_submit(typed)

    def action_compare(self) -> None:
        if not self._form.on_compare:
            return
        typed = self._checked()
        if typed:
            self._say("Comparing the open run with these settings… Esc cancels")
            self._stop_comparing = self._form.on_compare(typed, self._compared)

    def action_back(self) -> None:
        if self._stop_comparing:
            self._cancel_comparing()
        elif self.app.screen is self:
            self.dismiss(None)

    def _compared(self, problem: str) -> None:
        self._stop_comparing = None
        self._say(problem)

    def _cancel_comparing(self) -> None:
        if self._stop_comparing:
            self._stop_comparing()
            self._compared("Cancelled")

    def _checked(self) -> Typed | None:
        """Return what was typed, or point at the first field that cannot be read."""
        if self.app.screen is not self:  # A key that came with this one has closed the form.
            return None
        self._cancel_comparing()
        for field in self._fields:
            try:
                words = words_typed(field.setting, field.editor.value)
                if words:
                    field.setting.read(words)
            except SettingError as error:
                self._say(str(error))
                field.editor.focus()
                return None
        return {field.setting: field.editor.value for field in self._fields}

    def _say(self, text: str) -> None:
        self._message.update(Content(escape(text)))
        self._message.display = bool(text)


def _input(setting: Setting[Any], value: str) -> Input:
    metavar = setting.kind.metavar
    shape = f": {metavar}" if len(metavar) > _LONGEST_OBVIOUS_SHAPE else ""
    field = Input(value, placeholder=setting.help + shape, compact=True)
    field.cursor_blink = False  # A blinking cursor is traffic on a slow link.
    return field
