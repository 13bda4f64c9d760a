"""The forecaster against the formulas of the manual, one number at a time."""

import math
from statistics import NormalDist

import numpy as np
import pytest

from daskshap.config.monitoring import DriftSection
from daskshap.monitoring.forecast import Forecaster
from daskshap.monitoring.readings import Reading
from daskshap.monitoring.series import Series
from tests.monitoring.streams import stream, summary

SERIES = Series(summary(stream(1))._summary.layout, [""])
MEANS = np.flatnonzero(SERIES["mean"])


def verdicts(values, rows, spread=1.0, **settings):
    """`values` are (windows, series), for some of the series of means."""
    forecaster = Forecaster(SERIES, [1], DriftSection(min_effect=0, **settings))
    everything, phases, chosen = (
        np.ones(len(SERIES), bool),
        np.zeros(1, int),
        MEANS[: values.shape[1]],
    )
    for own in values:
        reading = Reading(*np.full((3, len(SERIES)), np.nan))
        reading.value[chosen], reading.rows[chosen], reading.spread[chosen] = own, rows, spread
        verdict = forecaster.judge(reading, phases, everything)
        forecaster.learn(reading, phases, verdict, everything)
        yield [part[chosen] for part in verdict]


def naive(values, rows, spread):
    """The forecast and the bound of each window but the first, in a series that never breaks."""
    level, noise, worst = values[0], 0, 0
    z, sampling = NormalDist().inv_cdf(1 - 0.02 / 2 / 20), 4 / 3 * spread**2 / rows
    for errors, value in enumerate(values[1:]):
        swing = max((1.3 * z) ** 2 * noise, 1.6**2 * worst) * (1 + 6 / max(errors, 1))
        yield level, math.sqrt(z**2 * sampling + swing + (4 * spread / (errors + 1)) ** 2)
        error = value - level
        noise += (error**2 - sampling - noise) / min(errors + 1, 120)
        worst = max(worst * (1 - 1 / 120), error**2 - 4 * sampling)
        level += error / 2


@pytest.mark.parametrize("seed", range(3))
def test_it_equals_its_naive_twin(seed):
    values = 5 + np.random.default_rng(seed).uniform(-0.2, 0.2, 200).cumsum()
    expected, _, bound, is_broken, *_ = np.array(list(verdicts(values[:, None], 500, 2.0)))[
        1:, :, 0
    ].T
    assert not is_broken.any()
    np.testing.assert_allclose(np.c_[expected, bound], list(naive(values, 500, 2.0)))


@pytest.mark.parametrize("shared", [0, 0.3])
def test_steady_noise_seldom_breaks_and_a_step_of_ten_deviations_does(shared):
    rng = np.random.default_rng(0)
    values = 5 + rng.normal(size=(1000, 4)) / 10 + shared * rng.standard_t(8, (1000, 4))
    values[-1] += 10 * values.std()
    is_broken = np.array([each[3] for each in verdicts(values, 100)])
    assert is_broken[:-1].any(axis=1).mean() <= 0.02 and is_broken[-1].all()


def test_a_small_step_breaks_if_it_lasts_and_teaches_nothing():
    values = 5 + np.resize([-0.05, 0.05], (100, 1))
    values[[60, 61, 62, 63, 64, 80, 81, 82, 95]] = 5.35
    is_broken = np.array([each[3] for each in verdicts(values, 100)])
    assert is_broken[[62, 63, 64, 82]].all()
    assert not is_broken[:61].any() and not is_broken[66:81].any() and not is_broken[84:].any()
