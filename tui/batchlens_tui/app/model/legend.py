"""A corpus's name and colour, which are the same in every view."""

from dataclasses import dataclass
from pathlib import Path

from batchlens.common.escapes import escape
from batchlens.config.missing import known
from batchlens.corpus.paths import names_of, short_name
from batchlens.run.run import Run

COLOURS = 8


@dataclass(frozen=True)
class Legend:
    names: dict[Path, str]
    numbers: dict[Path, int]

    @staticmethod
    def of(run: Run) -> "Legend":
        if run.origin:
            run = run.origin.run
        prefixes = run.prefixes
        names = names_of(run.prefixes)
        train = run.plan.streams.get("train")
        if len(prefixes) > COLOURS and train:
            # Colours must repeat, so those that fill most of a batch get different ones.
            corpora = known(train.corpora) or ()
            weights = {run.config.corpus_prefix(c.path): c.weight or 0 for c in corpora}
            prefixes = sorted(prefixes, key=lambda prefix: -weights.get(prefix, 0))
        return Legend(names, {prefix: n for n, prefix in enumerate(prefixes)})

    def joined(self, other: "Legend") -> "Legend":
        """Return one legend for two runs, in which our corpora keep their colours."""
        numbers = dict(self.numbers)
        for prefix in other.numbers:
            numbers.setdefault(prefix, len(numbers))
        return Legend(names_of(numbers), numbers)

    def name(self, prefix: Path) -> str:
        return escape(self.names.get(prefix) or short_name(prefix))

    def name_within(self, prefix: Path, width: int) -> str:
        """A long name loses its middle, since either end may be what tells it from the others."""
        name = self.name(prefix)
        tail = width // 2
        if len(name) <= width or not tail:
            return name
        return f"{name[: width - tail - 1]}…{name[-tail:]}"

    def style(self, prefix: Path) -> str:
        return f"corpus-{self.numbers.get(prefix, 0) % COLOURS}"
