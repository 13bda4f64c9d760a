"""A model and its successors, and what their stored rows must hold."""

from functools import cache

import numpy as np
import pandas as pd

import daskshap
from tests import jobs, samples
from tests.oracles import assert_close

START = pd.Timestamp("2024-03-04", tz="UTC")
KEEP = {"model__on_change": "keep"}


def day(number):
    return START + pd.Timedelta(days=number)


def span(first, end):
    return f"{day(first):%Y-%m-%d}..{day(end):%Y-%m-%d}"


def rows(days=6, per_day=100, seed=1):
    frame = jobs.rows(days * per_day, seed, days)
    random = np.random.default_rng(seed)
    frame["rain"] = random.gamma(2, size=len(frame))
    frame["y"] = samples.target(frame) + random.normal(0, 0.3, len(frame))
    return frame.assign(day=np.arange(len(frame)) // per_day)


@cache
def model(version):
    """The second weighs the features otherwise. The third adds one, and drops one."""
    if version == 1:
        return jobs.model()
    frame = samples.table(seed=version)
    labels = 3 * samples.target(frame) + frame["temp"].fillna(0) / 2
    if version == 3:
        frame["rain"] = np.random.default_rng(0).gamma(2, size=len(frame))
        frame, labels = frame.drop(columns="noise"), labels + frame["rain"]
    return samples.booster(frame, labels)


def deploy(folder, version):
    model(version).save_model(folder / "model.json")


def assert_explains(results, frame, versions, model=model, **options):
    """Each row once, with the values of its version, in every table and to plain pandas."""
    frame = frame.assign(version=versions).sort_values("id", ignore_index=True)
    expected = []
    for version, own in frame.groupby("version"):
        labels = [own["y"]] if options.get("scale") == "loss" else []
        found = daskshap.Explainer(model(version), **options)(own, *labels)
        expected.append(pd.DataFrame(found.values, own.index, found.feature_names))
    expected = pd.concat(expected).sort_index()
    for stored in (jobs.values(results), pd.read_parquet(f"{results.path}/values")):
        stored = stored.sort_values("id", ignore_index=True)
        assert stored["id"].tolist() == frame["id"].tolist()
        if "models" in results.manifest:
            assert stored["model_version"].tolist() == frame["version"].tolist()
        values = stored[[f"phi_{name}" for name in expected]].to_numpy(float)
        np.testing.assert_allclose(values, expected, rtol=1e-9, atol=1e-10)
    importance = results.importance().set_index("feature").loc[expected.columns]
    assert importance["rows"].tolist() == expected.count().tolist()
    assert_close(importance["mean_abs"].to_numpy(), expected.abs().mean().to_numpy(), 1e-9)
    windows = results.windows().query("segment.isna() and feature == 'wind'")
    by_window = expected["wind"].groupby([frame["ts"].dt.floor("D"), frame["version"]]).mean()
    windows = windows.sort_values(
        windows.columns.intersection(["window", "model_version"]).tolist()
    )
    assert_close(windows["mean"].to_numpy(), by_window.to_numpy(), 1e-9)
    assert results.manifest["rows"] == len(frame)
