"""Summaries against pandas on the values themselves."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import wasserstein_distance

import daskshap
from daskshap.kernels.histograms import WASSERSTEIN
from daskshap.reducers.cells import Members
from daskshap.reducers.dependence import Dependence
from daskshap.reducers.distributions import Distributions
from daskshap.reducers.sample import Sample
from tests import jobs, samples
from tests.oracles import assert_close

FRAME = jobs.rows(2400, days=20)
FRAME.loc[::50, "ts"] = pd.NaT
FRAME.loc[::31, "carrier"] = "ZZ"
EXPLAINER = daskshap.Explainer(jobs.model())
OPTIONS = {"time": "ts", "window": "week", "by": ["gate"], "interactions": True, "keep": "id"}
WHOLE = daskshap.summarize(FRAME, EXPLAINER, **OPTIONS)
WEEK = FRAME["ts"].dt.normalize() - pd.to_timedelta(FRAME["ts"].dt.day_of_week, unit="D")


def split(seed, parts):
    rng = np.random.default_rng(seed)
    frame, cuts = (
        FRAME.sample(frac=1, random_state=rng),
        np.sort(rng.integers(0, len(FRAME), parts)),
    )
    bounds = [0, 0, *cuts, len(FRAME), len(FRAME)]
    return dd.from_map(
        lambda at: frame.iloc[bounds[at] : bounds[at + 1]], range(len(bounds) - 1), meta=frame[:0]
    )


def test_windows_and_segments_equal_pandas():
    long = EXPLAINER(FRAME).to_frame().filter(like="phi_").rename(columns=lambda name: name[4:])
    long = long.assign(window=WEEK, segment="gate=" + FRAME["gate"].astype(str)).melt(
        ["window", "segment"], var_name="feature"
    )
    measures = {"rows": "size", "mean_abs": lambda x: x.abs().mean(), "mean": "mean", "std": "std"}
    found = WHOLE.windows()
    for table, keys in (
        (WHOLE.importance(), ["feature"]),
        (WHOLE.segments(), ["segment", "feature"]),
        (found[found["segment"].isna()], ["window", "feature"]),
        (found[found["segment"].notna()], ["window", "segment", "feature"]),
    ):
        expected = long.groupby(keys)["value"].agg(**measures)
        assert_close(
            table.set_index(keys).sort_index()[list(measures)].to_numpy(),
            expected.to_numpy(),
            1e-13,
        )
    carrier = found[found["segment"].isna() & (found["feature"] == "carrier")]
    assert_close(
        carrier["null_rate"].to_numpy(),
        FRAME["carrier"].isna().groupby(WEEK).mean().to_numpy(),
        1e-15,
    )
    assert_close(
        carrier["unseen_rate"].to_numpy(),
        (FRAME["carrier"] == "ZZ").groupby(WEEK).mean().to_numpy(),
        1e-15,
    )
    assert WHOLE.manifest["rows_without_time"] == 48


def test_interactions_equal_the_means_of_the_matrices():
    matrices, found = EXPLAINER.interactions(FRAME).values, WHOLE.interactions()
    for window, table in found.groupby("window", dropna=False):
        chosen = matrices if pd.isna(window) else matrices[window == WEEK]
        assert (table["rows"] == len(chosen)).all()
        assert_close(table["mean"].to_numpy(), chosen.mean(axis=0).ravel(), 1e-12)
        assert_close(table["mean_abs"].to_numpy(), np.abs(chosen).mean(axis=0).ravel(), 1e-12)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.integers(1, 20))
def test_any_split_and_order_gives_the_same_summary(seed, parts):
    found = daskshap.summarize(split(seed, parts), EXPLAINER, **OPTIONS)
    for view in ("importance", "windows", "interactions"):
        pd.testing.assert_frame_equal(
            getattr(found, view)(), getattr(WHOLE, view)(), rtol=1e-9, atol=1e-13
        )
    ours, whole = found._summary, WHOLE._summary
    assert np.array_equal(ours.total.distributions.counts, whole.total.distributions.counts)
    assert_close(ours[Dependence].sums, whole[Dependence].sums, 1e-12)
    assert ours[Sample].texts == whole[Sample].texts


def test_sampled_interactions_are_those_of_the_same_rows_however_split():
    options = OPTIONS | {"interaction_rows": 300}
    found, other = (
        daskshap.summarize(frame, EXPLAINER, **options) for frame in (FRAME, split(0, 5))
    )
    pd.testing.assert_frame_equal(found.interactions(), other.interactions(), rtol=1e-9, atol=1e-13)
    ids = [int(each) for each in found._summary[Sample].texts["id id"][:300].to_pylist()]
    expected = EXPLAINER.interactions(FRAME[FRAME["id"].isin(ids)]).values.mean(axis=0)
    assert_close(found.interactions()["mean"][:36].to_numpy(), expected.ravel(), 1e-12)


def test_the_sample_has_the_extremes_and_dependence_has_all_rows():
    explained, summary = EXPLAINER(FRAME), WHOLE._summary
    assert len(summary[Sample]) < len(FRAME)
    for end in (slice(3), slice(-3, None)):
        assert_close(
            np.sort(summary[Sample].output[:, 0])[end], np.sort(explained.model_output)[end], 0
        )
    rows, hours, means = summary[Dependence].curve(4, 0)
    expected = pd.Series(explained.values[:, 4]).groupby(FRAME["hour"]).agg(["size", "mean"])
    assert_close(np.c_[np.sinh(hours), rows, means], expected.reset_index().to_numpy(), 1e-12)


def test_the_sample_is_uniform_when_rows_repeat():
    frame = samples.table(2).iloc[np.random.default_rng(0).binomial(1, 0.25, 40_000)]
    sample = daskshap.summarize(frame, EXPLAINER)._summary[Sample].uniform(2000)
    assert (sample.inputs[:, 5] == samples.table(2)["noise"][1]).mean() == pytest.approx(
        0.25, abs=0.04
    )


@given(st.integers(0, 10**6), st.sampled_from([0, 1e-9, 1, 1e12]), st.sampled_from([0, -3, 1e6]))
def test_histograms_equal_numpys_and_distances_are_within_a_bin(seed, scale, offset):
    rng = np.random.default_rng(seed)
    a, b = (
        offset + scale * (rng.standard_t(2, size) + shift)
        for size, shift in ((300, 0), (200, rng.normal()))
    )
    parts = Distributions.of(
        np.r_[a, b, np.nan][None], None, Members.of(np.r_[[0] * 300, [1] * 201][None], 2)
    )
    whole = Distributions.pooled([(parts, np.arange(2), np.zeros(2, int))], 1)
    edges = whole.edges()[0, 0]
    assert np.array_equal(whole.counts[0, 0], np.histogram(np.r_[a, b], edges)[0])
    assert edges[1] - edges[0] <= max(np.ptp(np.r_[a, b]) / 63, 2e-12 * abs(offset), 1e-199)
    distance = parts[:1].against(parts[1:])[0, 0, WASSERSTEIN]
    assert abs(distance - wasserstein_distance(a, b)) <= edges[1] - edges[0]


def test_summaries_past_the_limit_are_refused():
    with pytest.raises(daskshap.InputError, match="segments of id"):
        daskshap.summarize(FRAME, EXPLAINER, by="id", summary_mb=5)
