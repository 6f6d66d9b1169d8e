import random
from pathlib import Path

import pytest

from support import cli

pytestmark = pytest.mark.usefixtures("here")


def spikes(losses, norms=None):
    norms = norms or [0.2] * len(losses)
    Path("a").write_text(
        "".join(
            f" iteration {i:8}/ 900 | lm loss: {x} | grad norm: {g} |\n"
            for i, (x, g) in enumerate(zip(losses, norms, strict=True), 1)
        )
    )
    return [(spike["onset"], spike["peak"]) for spike in cli("info a --json").json["spikes"]]


def test_spikes():
    chance = random.Random(0)
    calm = [2 + 8 / (1 + i / 20) + chance.gauss(0, 0.03) for i in range(900)]
    assert spikes(calm) == []
    assert spikes([*calm[:500], 2.9, 5.0, 3.5, *calm[503:]]) == [(501, 502)]
    assert spikes([*calm[:500], "NAN", *calm[501:]]) == [(501, 501)]
    norms = [0.2] * 497 + [1, 9, 90, 900] + [0.2] * 399
    assert spikes([*calm[:500], 5.0, *calm[501:]], norms) == [(498, 501)]


def test_a_loss_that_stays_nan_is_one_spike_and_makes_no_others():
    chance = random.Random(0)
    noisy = [chance.gauss(3, 0.1) for _ in range(100)]
    assert spikes([*noisy, *["NAN"] * 700]) == [(101, 101)]


def test_a_loss_that_creeps_up_has_its_onset_at_the_foot():
    chance = random.Random(0)
    losses = [3 + max(0, i - 300) ** 2 / 2000 + chance.gauss(0, 0.01) for i in range(400)]
    ((onset, _),) = spikes(losses)
    assert 301 <= onset <= 320  # By 320 it has risen by a fifteenth.


def test_a_spike_that_was_rolled_back_is_still_listed():
    line = " iteration {:8}/ 900 | lm loss: {} |\n".format
    Path("a").write_text(
        "".join(line(i, 9 if i == 25 else 3) for i in range(1, 30))
        + "".join(line(i, 3) for i in range(21, 40))
    )
    assert cli("info a --json").json["spikes"][0]["peak"] == 25
