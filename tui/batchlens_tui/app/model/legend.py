"""A corpus's name and colour, which are the same in every view."""

from dataclasses import dataclass
from pathlib import Path

from batchlens.common.escaping import escape
from batchlens.corpus.paths import names_of, short_name
from batchlens.run.run import Run

COLOURS = 8


@dataclass(frozen=True)
class Legend:
    names: dict[Path, str]
    numbers: dict[Path, int]

    @staticmethod
    def of(run: Run) -> "Legend":
        run = run.origin or run
        prefixes = (run.views()[0] if run.inputs.log else run).prefixes
        return Legend(names_of(prefixes), {prefix: n for n, prefix in enumerate(prefixes)})

    def name(self, prefix: Path) -> str:
        return escape(self.names.get(prefix) or short_name(prefix))

    def look(self, prefix: Path) -> str:
        return f"corpus-{self.numbers.get(prefix, 0) % COLOURS}"
