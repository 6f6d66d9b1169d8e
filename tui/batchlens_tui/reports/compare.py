"""What `compare` found, in words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from batchlens.analysis.compare import Comparison
from batchlens.analysis.differences import ChangedSetting, ChangedWeight, Differences
from batchlens.common.phrases import counted, percent
from batchlens.corpus.paths import short_name

_MOST_WORDS = 6
_MOST_CORPORA, _MOST_ARGUMENTS = 40, 20
_FEWEST_SUMMED_UP = 4


def verdict(result: Comparison) -> str:
    if result.first_difference is None:
        return f"Same order. {result.reason}."
    when = f" (iteration {result.first_iteration})" if result.first_iteration else ""
    return f"The runs first differ at sample {result.first_difference}{when}: {result.reason}."


def details(result: Comparison) -> Iterator[str]:
    if result.from_iteration:
        yield f"Compared from iteration {result.from_iteration}, where a restart began this order."
    differences = Differences.of(result.settings, result.weights)
    for setting in differences.settings:
        yield f"  {setting_change(setting)}"
    for change in weight_changes(differences.weights, result.names):
        yield f"  {change}"
    if result.other_arguments:
        yield "Their last jobs also differ in:"
    for setting in result.other_arguments[:_MOST_ARGUMENTS]:
        yield f"  {setting_change(setting)}"
    if result.other_arguments[_MOST_ARGUMENTS:]:
        yield f"  and {len(result.other_arguments) - _MOST_ARGUMENTS:,} more"
    begun = [read for read in result.corpora_read if read.samples]
    if begun:
        yield "By then both runs have read:"
    for read in begun[:_MOST_CORPORA]:
        samples = counted(read.samples, "sample")
        yield f"  {result.names[read.path]}: {samples}, {read.epochs:.2f} epochs"
    if result.keeping_order:
        low, high = result.keeping_order
        lengths = f"at any length from {low:,} to {high:,}" if low < high else f"only at {low:,}"
        yield f"The first run keeps its order {lengths} samples."


def changes(differences: Differences, names: Mapping[Path, str]) -> list[str]:
    """Return a short phrase for each difference, the weights first."""
    making_room = _making_room(differences.weights)
    phrases = _each_weight([w for w in differences.weights if w not in making_room], names)
    for setting in differences.settings:
        phrases.append(setting_change(setting).removeprefix("--").replace(":", "", 1))
    return phrases


def setting_change(setting: ChangedSetting) -> str:
    old = (setting.old or "not set").split()
    new = (setting.new or "not set").split()
    start = 0
    if max(len(old), len(new)) > _MOST_WORDS:  # Show a long list from where it differs.
        while old[start + 1 : start + 2] and old[start : start + 2] == new[start : start + 2]:
            start += 1
    return f"{setting.flag}: {_some_words(old, start)} → {_some_words(new, start)}"


def _some_words(words: list[str], start: int) -> str:
    shown = words[start : start + _MOST_WORDS]
    if start:
        shown.insert(0, "…")
    if words[start + _MOST_WORDS :]:
        shown.append("…")
    return " ".join(shown)


def weight_changes(weights: Sequence[ChangedWeight], names: Mapping[Path, str]) -> list[str]:
    others = _making_room(weights)
    phrases = _each_weight([each for each in weights if each not in others], names)
    if others:
        together = _shares(sum(each.old for each in others), sum(each.new for each in others))
        phrases.append(f"{len(others):,} others together {together}")
    return phrases


def _making_room(weights: Sequence[ChangedWeight]) -> set[ChangedWeight]:
    """Return the many that shrink or grow by one factor, only because another weight changed."""
    factors = {each: round(each.new / each.old, 6) for each in weights if each.old and each.new}
    for factor, count in Counter(factors.values()).most_common(1):
        if _FEWEST_SUMMED_UP <= count < len(weights):
            return {each for each in factors if factors[each] == factor}
    return set()


def _each_weight(weights: Sequence[ChangedWeight], names: Mapping[Path, str]) -> list[str]:
    phrases = []
    for each in weights[:_MOST_CORPORA]:
        name = names.get(each.path) or short_name(each.path)
        phrases.append(f"{name} {_shares(each.old, each.new)}")
    if weights[_MOST_CORPORA:]:
        phrases.append(f"and {len(weights) - _MOST_CORPORA:,} more")
    return phrases


def _shares(old: float, new: float) -> str:
    if percent(old) == percent(new):
        return f"{100 * old:.6g}% → {100 * new:.6g}%"
    return f"{percent(old)} → {percent(new)}"
