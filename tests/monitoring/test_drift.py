import numpy as np
import pandas as pd
import pytest
from scipy.stats import wasserstein_distance

import daskshap
from tests import jobs, samples
from tests.oracles import assert_close

EXPLAINER = daskshap.Explainer(jobs.model())
REFERENCE = ("2024-03-04", "2024-03-18")
LAST = pd.Timestamp("2024-04-12", tz="UTC")


def stream(change=None):
    """Forty days whose weather differs from day to day, with a change on the last."""
    frame = jobs.rows(20_000, days=40)
    frame["temp"] += np.random.default_rng(0).normal(0, 2, 40)[np.arange(20_000) // 500]
    last = frame["ts"] >= LAST
    frame = frame.astype({"hour": float})
    for name, column in (change(frame[last]) if change else {}).items():
        frame.loc[last, name] = column
    return frame


def drift(frame, reference=REFERENCE, **options):
    return daskshap.summarize(frame, EXPLAINER, time="ts", **options).drift(reference)


@pytest.mark.parametrize("reference", [REFERENCE, 10])
def test_a_noisy_but_steady_stream_is_quiet(reference):
    found = drift(stream(), reference, by="gate")
    assert found["calibrated"].all()
    assert found.groupby("window")["alert"].any().mean() <= 0.1
    assert found["reason"].notna().equals(found["alert"])


def test_the_measures_equal_their_definitions():
    frame = stream(lambda last: {"wind": last["wind"] + 3})
    found = (
        drift(frame, interactions=True)
        .query("window == @LAST")
        .set_index("feature")
        .loc[EXPLAINER.feature_names]
    )
    now, past = frame[frame["ts"] >= LAST], frame[frame["ts"] < REFERENCE[1]]
    a, b = EXPLAINER(now), EXPLAINER(past)
    assert_close(
        found["mean_shift"].to_numpy(), a.values.mean(axis=0) - b.values.mean(axis=0), 1e-12
    )
    assert found["mean_shift"].sum() == pytest.approx(a.model_output.mean() - b.model_output.mean())
    for name, x, y in zip(found.index, a.values.T, b.values.T, strict=True):
        assert (
            abs(found["wasserstein"][name] - wasserstein_distance(x, y)) <= np.ptp(np.r_[x, y]) / 63
        )
    size, gains = np.abs(a.values).mean(axis=0), np.abs(b.values).mean(axis=0)
    discount = 1 / np.log2(np.arange(2, 8))
    assert found["ndcg"].iloc[0] == pytest.approx(
        gains[np.argsort(-size)] @ discount / (np.sort(gains)[::-1] @ discount)
    )
    for name in ("temp", "noise"):
        x, y = now[name].dropna(), past[name].dropna()
        cuts = np.r_[-np.inf, np.quantile(y, np.arange(1, 10) / 10), np.inf]
        p, q = (np.histogram(each, cuts)[0] / len(each) for each in (x, y))
        assert found["input_psi"][name] == pytest.approx((p - q) @ np.log(p / q), abs=0.03)
    assert found["psi"].idxmax() == "wind"
    pairs = [np.abs(EXPLAINER.interactions(each).values).mean(axis=0)[2, 0] for each in (now, past)]
    assert found["interaction_with"]["wind"] == "temp"
    assert found["interaction_change"]["wind"] == pytest.approx(pairs[0] - pairs[1])


def test_one_infinite_value_in_the_reference_changes_no_measure_much():
    frame = stream(lambda last: {"wind": last["wind"] + 3})
    clean = drift(frame).query("window == @LAST").set_index("feature")
    frame.loc[100, "wind"] = np.inf
    found = drift(frame).query("window == @LAST").set_index("feature")
    assert found["input_distance"]["wind"] == pytest.approx(
        clean["input_distance"]["wind"], rel=0.01
    )
    assert found["reference_null_rate"]["wind"] == 0


def test_without_a_reference_the_first_windows_are_one():
    frame = stream()
    found, expected = drift(frame, None), drift(frame, ("2024-03-04", "2024-04-01"))
    assert found["window"].nunique() == 40
    later = found[found["window"] >= "2024-04-01"].reset_index(drop=True)
    pd.testing.assert_frame_equal(later, expected)


@pytest.mark.slow
def test_other_results_as_the_reference():
    training = daskshap.summarize(samples.table(5000), EXPLAINER)
    found = drift(stream(lambda last: {"wind": last["wind"] * 30}), training)
    assert found["window"].nunique() == 40
    assert found.query("window == @LAST").iloc[0][["feature", "alert"]].tolist() == ["wind", True]
    other = daskshap.summarize(
        samples.table(50), daskshap.Explainer(jobs.model(), samples.table(5))
    )
    with pytest.raises(daskshap.InputError, match="game"):
        drift(stream(), other)


@pytest.mark.slow
def test_the_loss_shows_which_feature_made_the_model_worse():
    frame = stream(lambda last: {"gate": last["gate"].to_numpy()[::-1]}).assign(
        y=samples.target(stream())
    )
    explainer = daskshap.Explainer(jobs.model(), samples.table(20), scale="loss")
    found = (
        daskshap.summarize(frame, explainer, "ts", label="y")
        .drift(REFERENCE)
        .query("window == @LAST")
    )
    assert found.loc[found["mean_shift"].idxmax(), "feature"] == "gate"
    assert found["output_shift"].iloc[0] > 0.5


def test_a_reference_without_rows_is_refused():
    with pytest.raises(daskshap.InputError, match="run from 2024-03-04 to 2024-04-12"):
        drift(stream(), ("2020-01-01", "2020-02-01"))
