"""`--help`, derived from the declarations of the commands and the settings."""

import textwrap
from collections.abc import Iterable
from typing import Any

from batchlens.config import settings
from batchlens.config.config import Setting
from batchlens.trainers import TRAINERS
from batchlens.trainers.registry import NAMES, UNIVERSAL
from batchlens_tui import commands

_SOURCES = """\
A SOURCE is any of these. A later one overrides an earlier one, and flags win.
  a run's folder, a training log, TensorBoard event files, a checkpoint
  a launch script, GPT-NeoX YAML, Bridge's run_config.yaml, NeMo's context/
  OLMo's config.yaml, OLMo-core's config.json
  a corpus (.bin and .idx), a folder of corpora, the trainer's index maps
  a corpus on https://, s3:// or hf://datasets/, or a name like pythia-70m"""
_TRAINERS = (
    f"--trainer is one of {', '.join(NAMES)}. It is usually detected. The trainers' own flags, "
    "such as --seed, work too. --help-flags lists them, and more of ours."
)
_OFTEN_NEEDED = (settings.TRAINER, settings.TOKENIZER, settings.PATH_MAP, settings.JOB)
_WIDTH, _FLAG_WIDTH = 79, 32


def of(name: str | None) -> str:
    command = commands.load(name or "browse")
    sections = [
        f"Usage: batchlens {f'{name} ' if name else ''}{command.usage}",
        _wrapped(command.about),
        "Example:\n" + textwrap.indent(command.example, "  "),
    ]
    if not name:
        rows = (f"  {each:<12}{commands.load(each).summary}" for each in commands.NAMES)
        sections[0] += "\n       batchlens COMMAND [SOURCE...] [flags]"
        sections.append("Commands (each has its own --help):\n" + "\n".join(rows))
    if command.options:
        sections += [f"Flags:\n{_rows(_options_of(command))}"]
    if command.reads_a_run:
        sections += [_SOURCES, f"Flags that describe the run:\n{_rows(_OFTEN_NEEDED)}"]
        sections.append(_wrapped(_TRAINERS))
    return "\n\n".join(sections)


def _options_of(command: commands.Command) -> list[Setting[Any]]:
    if command.reads_a_run or commands.OUTPUT_PREFIX in command.options:
        return [*command.options, commands.MAX_FETCH]
    return list(command.options)


def run_flags() -> str:
    sections = [
        f"batchlens's own:\n{_rows(settings.OURS)}",
        f"Every trainer:\n{_rows(s for s in UNIVERSAL if s not in settings.OURS)}",
    ]
    for kind in sorted(TRAINERS, key=lambda kind: kind.name):
        own = dict.fromkeys(s for version in kind.versions for s in kind.settings(version))
        versions = f" (versions {', '.join(kind.versions)})" if kind.default_version else ""
        if own:
            sections += [f"{_wrapped(kind.name + versions)}:\n{_rows(own)}"]
    return "\n\n".join(sections)


def _rows(declared: Iterable[Setting[Any]]) -> str:
    rows = []
    for setting in declared:
        usage = f"  {setting.flag} {setting.kind.metavar}".rstrip()
        if len(usage) + 2 > _FLAG_WIDTH:
            rows.append(usage)
            usage = ""
        rows.append(_wrapped(setting.help, usage.ljust(_FLAG_WIDTH)))
    return "\n".join(rows)


def _wrapped(text: str, lead: str = "") -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False
    )
