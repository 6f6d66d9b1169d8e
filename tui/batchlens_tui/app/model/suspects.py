"""The result of a triage, tied to the places of its suspects."""

from dataclasses import dataclass, field

from batchlens.analysis.triage import Incident, Skip, Suspect, Triage
from batchlens_tui.app.model.view import Place, View
from batchlens_tui.reports.triage import doubt, verdict


@dataclass(eq=False)
class Suspects:
    view: View
    span: tuple[int, int]
    incident: Incident
    places: list[Place]
    """Worst first, as the result's suspects are. After a restart they may lie in another view."""
    is_report_due: bool = False
    """Whether it was asked for as a triage, and not only to sort a batch."""
    ticked: set[int] = field(default_factory=set)
    """The numbers of those that the skip flag covers."""
    doubt: str = field(init=False)
    verdict: str = field(init=False)

    def __post_init__(self) -> None:
        self.ticked = {n for n, suspect in enumerate(self.result.suspects) if suspect.stands_out}
        # These open files, so not while the report is drawn.
        self.doubt = doubt(self.incident)
        self.verdict = verdict(self.incident)
        self._by_place = dict(zip(self.places[::-1], self.result.suspects[::-1], strict=True))

    @property
    def result(self) -> Triage:
        return self.incident.result

    @property
    def chosen(self) -> list[Suspect]:
        """Those that are ticked, worst first."""
        return [self.result.suspects[number] for number in sorted(self.ticked)]

    @property
    def skip(self) -> Skip:
        return self.result.skip_of(self.chosen)

    def covers(self, view: View, at: int) -> bool:
        alike = view is self.view or (view.schedule and view.stream.name == self.incident.stream)
        return bool(alike) and self.span[0] <= at <= self.span[1]

    def at(self, place: Place) -> Suspect | None:
        return self._by_place.get(place)

    def rows_in(self, batch: Place) -> list[int]:
        return [place.row for place in self.places if place.whole_batch == batch.whole_batch]
