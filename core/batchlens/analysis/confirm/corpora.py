"""Each large corpus by itself. A blend with one misordered corpus still correlates."""

import numpy as np

from batchlens.analysis.confirm.regression import Regression
from batchlens.analysis.confirm.results import CANNOT_TELL, DOES_NOT_FIT, FITS, Result

_MOST, _LEAST_SHARE = 8, 0.04
_FITS, _SURE_REFERENCE = 5e-4, 1e-6  # Chances.
_LEAST_SLOPE, _ERRORS = 0.55, 2.5


def judge_corpora(regression: Regression, may_refute: bool) -> dict[int, Result]:
    """Return a result for the largest parts of the blend."""
    shares = regression.shares
    largest = np.argsort(-shares, kind="stable")[:_MOST]
    parts: list[int] = largest[shares[largest] >= _LEAST_SHARE].tolist()
    if len(shares) == 1:
        return {}
    chances = {}
    for part in parts:
        rest = regression.measures_of(np.flatnonzero(np.arange(len(shares)) != part).tolist())
        chances[part] = regression.fit_of(regression.measures_of([part]), given=rest).chance
    fitting = [part for part in parts if chances[part] < _FITS]
    results: dict[int, Result] = {}
    for part in parts:
        if part in fitting:
            results[part] = FITS
        elif may_refute and _is_ignored(regression, part, fitting):
            results[part] = DOES_NOT_FIT
        else:
            results[part] = CANNOT_TELL
    return results


def _is_ignored(regression: Regression, part: int, fitting: list[int]) -> bool:
    """Return whether the loss follows this part far less than it follows those that fit."""
    if not fitting:
        return False
    others = regression.measures_of(fitting)
    reference = regression.fit_of(others)
    if reference.chance > _SURE_REFERENCE:
        return False
    slope, error = regression.slope_of(regression.measures_of([part]) @ reference.weights, others)
    return slope + _ERRORS * error < _LEAST_SLOPE
