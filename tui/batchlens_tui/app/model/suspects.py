"""The result of a triage, tied to the places of its suspects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from batchlens.analysis.triage import Suspect, Triage
from batchlens_tui.app.model.view import Place, View


@dataclass(frozen=True)
class Suspects:
    view: View
    span: tuple[int, int]
    result: Triage
    places: list[Place]
    """Worst first."""

    @cached_property
    def by_sample(self) -> dict[int, Suspect]:
        return {suspect.sample: suspect for suspect in reversed(self.result.suspects)}

    @property
    def phrase(self) -> str:
        return f"{self.span[0]:,} to {self.span[1]:,}"

    def span_at(self, place: Place) -> range:
        if place not in self.places:
            return range(0)
        return self.result.suspects[self.places.index(place)].reasons[0].span

    def worst_first(self, place: Place) -> Sequence[int]:
        worst = [p.row for p in self.places if p.iteration == place.iteration]
        return list(dict.fromkeys([*worst, *range(place.size)]))
