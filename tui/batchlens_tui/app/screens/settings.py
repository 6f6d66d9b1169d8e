"""The form that edits a run's settings, or turns a corpus into a run."""

from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.suggester import SuggestFromList
from textual.widgets import Input, Label, Static

from batchlens.common.escaping import escape
from batchlens.config import settings
from batchlens.config.config import Setting
from batchlens.errors import SettingError
from batchlens.trainers.choosing import NAMES
from batchlens_tui.app.model.dialogs import Form
from batchlens_tui.app.model.form import FIELDS, words_typed
from batchlens_tui.app.panels.drawing import key, retitle


class SettingsForm(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape,ctrl+c", "dismiss(None)"),
        key("tab,down", "app.focus_next"),
        key("shift+tab,up", "app.focus_previous"),
    ]

    def __init__(self, form: Form) -> None:
        super().__init__()
        self._form, typed, problem = form, form.typed, form.problem
        self._problem = Static(Content(escape(problem)), id="problem")
        self._problem.display = bool(problem)
        self._inputs = {setting: _input(setting, typed.get(setting, "")) for setting in FIELDS}

    def compose(self) -> ComposeResult:
        with VerticalScroll(can_focus=False) as form:
            retitle(form, "Run settings", "Tab next · Enter opens the run · Esc closes")
            yield self._problem
            for setting, field in self._inputs.items():
                yield Horizontal(Label(setting.name.replace("_", " ")), field)

    def on_input_submitted(self) -> None:
        if self.app.screen is not self:  # A key that came with this one has closed the form.
            return
        typed = {setting: field.value for setting, field in self._inputs.items()}
        for setting, text in typed.items():
            try:
                if words := words_typed(setting, text):
                    setting.read(words)
            except SettingError as error:
                self._problem.update(Content(escape(str(error))))
                self._problem.display = True
                self._inputs[setting].focus()
                return
        self.dismiss(None)
        self._form.on_submit(typed)


def _input(setting: Setting[Any], value: str) -> Input:
    trainer = setting is settings.TRAINER
    shape = f": {setting.kind.metavar}" if len(setting.kind.metavar) > 4 else ""
    field = Input(
        value,
        placeholder=" ".join(NAMES) if trainer else setting.help + shape,
        suggester=SuggestFromList(NAMES) if trainer else None,
        compact=True,
    )
    field.cursor_blink = False  # A blinking cursor is traffic on a slow link.
    return field
