"""The time of a step, in each trainer's spelling."""

import numpy as np
import pytest

from batchlens.sources.logs.iteration_lines import parse

START = " iteration        7/     600 | consumed samples:          112 |"
END = " learning rate: 7.5E-05 | global batch size:    16 | lm loss: 7.5E+00 | grad norm: 1.25 |\n"


@pytest.mark.parametrize(
    "line",
    [
        f"{START} elapsed time per iteration (ms): 1500.0 |{END}",
        f"{START} consumed tokens:  229376 | elapsed time per iteration (s): 1.50 |{END}",
        f"{START} elapsed_time_per_iteration_ms=1500.0 | throughput: 1.0 |{END}",
        "Training epoch 0, iteration 6/599 | lr: 7.5e-05 | global_step: 6 | "
        "reduced_train_loss: 7.5 | train_step_timing in s: 1.5 | consumed_samples: 112\n",
    ],
)
def test_it_is_read_in_seconds(line):
    lines = parse(line.encode()).lines
    assert lines.step_seconds.tolist() == [1.5]
    assert lines.learning_rate[0] == pytest.approx(7.5e-5)
    assert lines.loss.tolist() == [7.5]


def test_a_line_without_it_keeps_its_other_figures():
    lines = parse(f"{START}{END}".encode()).lines
    assert np.isnan(lines.step_seconds[0])
    assert lines.gradient.tolist() == [1.25]
