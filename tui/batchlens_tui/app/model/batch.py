"""The rows of a batch that pass a filter, in the order of a sorting."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from batchlens.analysis.find import text_query
from batchlens.common.arrays import numbers
from batchlens.config.kinds import whole_number
from batchlens.errors import SettingError
from batchlens_tui.app.model.packing import PackingStrip
from batchlens_tui.app.model.suspects import Suspects
from batchlens_tui.app.model.view import Place

UNUSUAL = "most unusual first"
SORTINGS = ("", "by corpus", "by rank", "most documents first", "most EODs first")
FILTERS = "rank:5, corpus:code, eod:>5, flagged, or a text"
_SIGNS = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
    "": operator.eq,
}


@dataclass(frozen=True)
class Listing:
    """Which rows of each batch are listed, and in what order."""

    filter: str = ""
    sorting: str = ""

    def __bool__(self) -> bool:
        return bool(self.filter or self.sorting)


@dataclass(frozen=True)
class Listed:
    batch: Place
    listing: Listing
    suspects: Suspects | None = field(compare=False)
    rows: Sequence[int]


def list_rows(place: Place, listing: Listing, suspects: Suspects | None) -> Listed:
    rows = list(range(place.size))
    words = []
    for word in listing.filter.split():
        name, _, value = word.partition(":")
        if word == "flagged":
            rows = _flagged(place, rows, suspects)
        elif name in _TESTS and word != name:
            rows = _TESTS[name](place, rows, value)
        else:
            words.append(word)
    if words:
        patterns = text_query(place.view.run, " ".join(words))
        assert not isinstance(patterns, int)
        windows = place.windows(rows)
        rows = [r for r, w in windows if any(len(p.search(w.tokens)[0]) for p in patterns)]
    keys = _sort_keys(place, rows, listing.sorting, suspects)
    rows.sort(key=lambda row: keys.get(row, 0))
    return Listed(place.whole_batch, listing, suspects, rows)


def _of_rank(place: Place, rows: list[int], typed: str) -> list[int]:
    passes = _comparison("rank", typed)
    ranks = _ranks(place)
    if not any(map(passes, ranks)):
        raise SettingError(f"rank:{typed}: the data-parallel ranks are 0 to {max(ranks)}")
    return [row for row in rows if passes(ranks[row])]


def _of_corpus(place: Place, rows: list[int], typed: str) -> list[int]:
    names = [name.lower() for name in _corpus_names(place)]
    wanted = typed.lower()
    exact = wanted in (name.lower() for name in place.view.legend.names.values())
    if exact:
        return [row for row in rows if wanted == names[row]]
    return [row for row in rows if wanted in names[row]]


def _with_eods(place: Place, rows: list[int], typed: str) -> list[int]:
    passes = _comparison("eod", typed)
    return [row for row, eods in _eod_counts(place, rows).items() if passes(eods)]


_TESTS = {"rank": _of_rank, "corpus": _of_corpus, "eod": _with_eods}


def _flagged(place: Place, rows: list[int], suspects: Suspects | None) -> list[int]:
    """Keep triage's suspects, and the windows that lack an EOD or have the wrong length."""
    suspected = suspects.rows_in(place) if suspects else []
    packings = _packings(place, rows).items()
    return [r for r, p in packings if r in suspected or p.has_wrong_length or len(p.unended)]


def _sort_keys(
    place: Place, rows: list[int], sorting: str, suspects: Suspects | None
) -> dict[int, int]:
    if sorting == UNUSUAL:
        worst = suspects.rows_in(place) if suspects else []
        return {row: number - len(worst) for number, row in enumerate(worst)}
    if sorting == "by corpus":
        return dict(enumerate(np.unique(_corpus_names(place), return_inverse=True)[1].tolist()))
    if sorting == "by rank":
        return dict(enumerate(_ranks(place)))
    if sorting == "most documents first":
        return {row: -packing.documents for row, packing in _packings(place, rows).items()}
    if sorting:
        return {row: -eods for row, eods in _eod_counts(place, rows).items()}
    return {}


def sortings_for(place: Place) -> list[str]:
    """Return those of `SORTINGS` that can say something about this batch."""
    view = place.view
    possible = (
        True,
        len(view.stream.dataset.parts) > 1,
        place.slot(0) is not None,
        not view.is_preshuffled,
        view.eod_id is not None,
    )
    return [sorting for sorting, can in zip(SORTINGS, possible, strict=True) if can]


def _comparison(name: str, typed: str) -> Callable[[int], bool]:
    sign = next(sign for sign in _SIGNS if typed.startswith(sign))
    try:
        bound = whole_number(typed.removeprefix(sign))
    except ValueError:
        raise SettingError(
            f"{name}: takes a number, such as {name}:0 or {name}:>5, not {typed!r}"
        ) from None
    return lambda number: bool(_SIGNS[sign](number, bound))


def _ranks(place: Place) -> list[int]:
    assert place.iteration is not None
    place.view.stream.require_layout(place.iteration)
    ranks = place.view.stream.ranks_of(place.iteration)
    return [] if ranks is None else ranks.tolist()


def _corpus_names(place: Place) -> list[str]:
    dataset = place.view.stream.dataset
    parts = dataset.choose(place.samples(numbers(range(place.size))))[0]
    return [place.view.legend.name(dataset.parts[part].corpus.prefix) for part in parts]


def _eod_counts(place: Place, rows: list[int]) -> dict[int, int]:
    if place.view.eod_id is None:
        raise SettingError("The EOD id is not known: press o and name a tokenizer")
    packings = _packings(place, rows).items()
    return {row: len(packing.eods) for row, packing in packings if packing.eods is not None}


def _packings(place: Place, rows: list[int]) -> dict[int, PackingStrip]:
    return {row: PackingStrip.of(place.view, w, len(w.tokens)) for row, w in place.windows(rows)}
