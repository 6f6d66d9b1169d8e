import random
from pathlib import Path

import pytest

from support import cli

pytestmark = pytest.mark.usefixtures("here")


def listed(losses, norms=None):
    norms = norms or [0.2] * len(losses)
    Path("a").write_text(
        "".join(
            f" iteration {i:8}/ 900 | lm loss: {x} | grad norm: {g} |\n"
            for i, (x, g) in enumerate(zip(losses, norms, strict=True), 1)
        )
    )
    return cli("info a --json").json["spikes"]


def spikes(losses, norms=None):
    return [(spike["onset"], spike["peak"]) for spike in listed(losses, norms)]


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


def falling(count, seed=0, noise=0.03):
    chance = random.Random(seed)
    return [2 + 8 / (1 + i / 20) + chance.gauss(0, noise) for i in range(count)]


def raised(losses, rise):
    """`rise` is of the iterations since 500."""
    return [x + rise(i - 500) if i > 500 else x for i, x in enumerate(losses, 1)]


def test_a_spike_is_judged_by_the_curves_own_noise():
    def with_spike(noise):
        return raised(falling(900, noise=noise), lambda since: 0.04 * (since == 1))

    assert spikes(with_spike(0.003)) == [(501, 501)]  # A rise of under 2%.
    assert spikes(with_spike(0.03)) == []


@pytest.mark.parametrize(
    ("rise", "kind", "leeway"),
    [
        (lambda since: 0.15, "step", 0),
        (lambda since: 2 * 0.95**since, "spike", 0),
        (lambda since: max(0, 0.3 - abs(since - 10) * 0.03), "spike", 3),
        (lambda since: max(0, 0.3 - abs(since - 60) * 0.005), "spike", 18),
        (lambda since: 0.003 * since, "divergence", 20),
        (lambda since: float("nan"), "divergence", 0),
    ],
    ids=["step", "slow recovery", "hump", "long hump", "divergence", "NaN"],
)
def test_each_shape_is_one_event_of_its_kind(rise, kind, leeway):
    (found,) = listed(raised(falling(900), rise))
    assert found["kind"] == kind
    assert abs(found["onset"] - 501) <= leeway  # The lines in which it rises by under 3 SD.


def test_a_drop_is_no_spike():
    assert spikes(raised(falling(900), lambda since: -0.5)) == []


@pytest.mark.parametrize("again", [lambda since: since == 60, lambda since: since >= 60])
def test_a_step_does_not_hide_what_follows_it(again):
    losses = raised(falling(900), lambda since: 0.5 + again(since))
    assert [onset for onset, _ in spikes(losses)] == [501, 560]


@pytest.mark.parametrize("norms", [[0.9], ["nan"], ["nan"] * 400])
def test_the_gradient_norm_alone(norms):
    (found,) = listed(falling(900), ([0.2] * 500 + norms + [0.2] * 400)[:900])
    assert (found["kind"], found["onset"]) == ("gradient", 501)


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_noise_gives_under_one_spike_in_a_thousand_lines(memory):
    chance, noise, losses = random.Random(1), 0, []
    for trend in falling(5000, noise=0):
        noise = memory * noise + chance.gauss(0, 0.02)
        losses.append(trend + noise)
    assert len(spikes(losses, [chance.lognormvariate(0, 0.3) for _ in losses])) < 5


@pytest.mark.parametrize(("skipped", "count"), [(0, 1), (1, 0)])
def test_a_nan_norm_counts_unless_its_step_was_skipped(skipped, count):
    norms = [0.2] * 50
    norms[30] = f"nan | number of skipped iterations:   {skipped}"
    assert len(listed([2.0] * 50, norms)) == count
