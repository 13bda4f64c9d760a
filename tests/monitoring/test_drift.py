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


@pytest.mark.parametrize("reference", [REFERENCE, 10])
@pytest.mark.parametrize(
    ("feature", "change", "words"),
    [
        ("temp", lambda x: x * 1.8 + 32, "temp"),
        ("temp", lambda x: np.nan, "is null in 100.0% of rows"),
        ("hour", lambda x: 12.0, "is 12 in every row"),
        ("noise", lambda x: x * 50, "noise"),
        ("carrier", lambda x: x.replace("UA", "United"), "never saw"),
        ("carrier", lambda x: x.replace("UA", "DL"), "'DL' in"),
    ],
)
def test_a_fault_alerts_and_is_ranked_first(feature, change, words, reference):
    found = drift(stream(lambda last: {feature: change(last[feature])}), reference)
    first = found[found["window"] == LAST].iloc[0]
    assert (first["feature"], first["alert"]) == (feature, True)
    assert words in first["reason"]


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


@pytest.mark.parametrize("kept", [slice(0, 60), slice(None, None, 15), slice(0, 1)])
def test_a_small_or_incomplete_window_does_not_alert_for_that(kept):
    frame = stream().assign(hour=lambda table: table["ts"].dt.hour)
    last = frame["ts"] >= LAST
    found = drift(pd.concat([frame[~last], frame[last].iloc[kept]])).query("window == @LAST")
    assert not found["alert"].any()
    assert found["complete"].all() == (kept.step is not None)


def test_an_incomplete_window_still_alerts_on_bad_rows():
    found = drift(stream(lambda last: {"wind": np.nan})[:-400]).query("window == @LAST").iloc[0]
    assert (found["feature"], found["alert"], found["complete"]) == ("wind", True, False)


def test_a_short_reference_says_that_its_thresholds_are_fixed():
    found = drift(stream(lambda last: {"wind": last["wind"] * 30}), ("2024-03-04", "2024-03-06"))
    assert not found["calibrated"].any()
    assert "fixed thresholds" in found.query("window == @LAST")["reason"].iloc[0]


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
