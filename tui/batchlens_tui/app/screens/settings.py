"""The form that edits a run's settings, or turns a corpus into a run."""

import shlex
from collections.abc import Mapping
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
from batchlens_tui.app.panels.drawing import key, retitle

FIELDS: tuple[Setting[Any], ...] = (
    settings.TRAINER,
    settings.SEED,
    settings.SEQ_LENGTH,
    settings.TRAIN_ITERS,
    settings.GLOBAL_BATCH_SIZE,
    settings.TRAIN_SAMPLES,
    settings.RAMPUP_BATCH_SIZE,
    settings.MICRO_BATCH_SIZE,
    settings.DATA_PARALLEL_SIZE,
    settings.SPLIT,
    settings.SKIP,
    settings.TRAINER_VERSION,
    settings.EVAL_ITERS,
    settings.EVAL_INTERVAL,
    settings.DATA_PATH,
    settings.PATH_MAP,
    settings.TOKENIZER,
)
Typed = Mapping[Setting[Any], str]


def words_typed(setting: Setting[Any], text: str) -> list[str]:
    if not setting.kind.takes(1, "1=1") and not setting.kind.takes(1, "1"):
        return [text.strip()] if text.strip() else []
    try:
        return shlex.split(text)
    except ValueError as error:
        raise SettingError(f"{setting.flag}: {error}") from None


class SettingsForm(ModalScreen[Typed | None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape,ctrl+c", "dismiss(None)"),
        key("tab,down", "app.focus_next"),
        key("shift+tab,up", "app.focus_previous"),
    ]

    def __init__(self, typed: Typed, problem: str = "") -> None:
        super().__init__()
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
        self.dismiss(typed)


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
