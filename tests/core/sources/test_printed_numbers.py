import random

import numpy as np
import pytest

from batchlens.sources.logs.iteration_lines import parse
from batchlens.sources.logs.printed_numbers import measures


def printed(form, low, high):
    chance = random.Random(0)
    return [format(10 ** chance.uniform(low, high), form).encode() for _ in range(2000)]


@pytest.mark.parametrize(
    ("form", "low", "high"),
    [
        (".6E", 0, 1),
        (".6E", 0, 12),
        (".3E", -9, -1),
        (".3E", -30, -1),
        (".3E", -2, 2),
        (".3f", -2, 0.9),
        (".1f", 2, 2.9),
        (".1f", 1, 4),
    ],
)
def test_a_column_has_the_values_of_float(form, low, high):
    words = printed(form, low, high)
    assert measures(words).tolist() == np.float32([float(word) for word in words]).tolist()


@pytest.mark.parametrize(
    ("word", "value"),
    [(b"1x345", np.nan), (b"12.45", 12.45), (b"-1.25", -1.25), (b"nan", np.inf), (None, np.nan)],
)
def test_one_odd_word_in_a_column(word, value):
    words = printed(".3f", -2, 0.9)
    expected = [float(each) for each in words]
    words[700], expected[700] = word, value
    np.testing.assert_array_equal(measures(words), np.float32(expected))


@pytest.mark.parametrize("padding", ["", f" other: {'0' * 200} |"])
@pytest.mark.parametrize(
    "fields", ["lm loss: 2.0 | mtp lm loss: 9.0", "mtp lm loss: 9.0 | lm loss: 2.0"]
)
def test_the_loss_is_the_field_of_that_very_name(fields, padding):
    line = f" iteration 1/ 10 | consumed samples: 8 |{padding} {fields} |\n"
    assert parse(line.encode()).lines.loss.tolist() == [2]
