"""`--help`, derived from the declarations of the commands and the settings."""

import textwrap
from collections.abc import Iterable
from typing import Any

from batchlens.config import settings
from batchlens.config.config import Setting
from batchlens.trainers import TRAINERS
from batchlens.trainers.choosing import NAMES, UNIVERSAL
from batchlens_tui import commands

_SOURCES = f"""\
A SOURCE is a training log, a launch script, GPT-NeoX YAML, a corpus, a folder
or an index map. A later one overrides an earlier one, and flags override both.
The trainer's own flags work as they are: --help-flags lists those that matter.
{textwrap.fill(f"Trainers: {', '.join(NAMES)}.", 79)}"""


def of(name: str | None) -> str:
    command = commands.load(name or "browse")
    sections = [
        f"Usage: batchlens {f'{name} ' if name else ''}{command.usage}",
        textwrap.fill(command.about, 79),
    ]
    if not name:
        rows = (f"  {each:<12}{commands.load(each).summary}" for each in commands.NAMES)
        sections[0] += "\n       batchlens COMMAND [SOURCE...] [flags]"
        sections.append("Commands (each has its own --help):\n" + "\n".join(rows))
    sections += [f"Flags:\n{_rows(command.options)}"] if command.options else []
    if command.reads_a_run:
        sections += [f"Naming the run:\n{_rows(settings.OURS)}", _SOURCES]
    return "\n\n".join([*sections, "Example:\n" + textwrap.indent(command.example, "  ")])


def run_flags() -> str:
    sections = [f"Every trainer:\n{_rows(s for s in UNIVERSAL if s not in settings.OURS)}"]
    for kind in sorted(TRAINERS, key=lambda kind: kind.name):
        own = dict.fromkeys(s for version in kind.versions for s in kind.settings(version))
        versions = f" (versions {', '.join(kind.versions)})" if kind.default_version else ""
        sections += [f"{textwrap.fill(kind.name + versions, 79)}:\n{_rows(own)}"] if own else []
    return "\n\n".join(sections)


def _rows(declared: Iterable[Setting[Any]]) -> str:
    rows = []
    for setting in declared:
        usage = f"  {setting.flag} {setting.kind.metavar}".rstrip()
        lead = usage.ljust(32) if len(usage) <= 30 else f"{usage}\n{'':32}"
        rows.append(lead + setting.help)
    return "\n".join(rows)
