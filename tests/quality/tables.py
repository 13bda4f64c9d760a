"""Rows whose labels come from known chances, and models that know those chances."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression, LogisticRegression

import daskshap

START = pd.Timestamp("2024-03-04", tz="UTC")
FEATURES = ["age", "visits", "income", "noise"]
CLASSES = np.array(["low", "mid", "top"])


def day(number):
    return START + pd.Timedelta(days=number)


def people(days=1, per_day=2000, seed=0):
    rng, count = np.random.default_rng(seed), days * per_day
    frame = pd.DataFrame(
        {
            "id": np.arange(count),
            "day": np.arange(count) // per_day,
            "ts": (START + pd.to_timedelta(np.arange(count) * 86400 // per_day, "s")).as_unit("us"),
            "shop": rng.choice(["north", "south", "west"], count),
            "sex": rng.choice(["f", "m"], count),
            "age": rng.integers(18, 80, count).astype(float),
            "visits": rng.poisson(2, count).astype(float),
            "income": rng.normal(size=count),
            "noise": rng.normal(size=count),
            "w": rng.integers(0, 4, count).astype(float),
        }
    )
    frame["income"] += 0.5 * (frame["shop"] == "north")
    return labelled(frame, seed)


def margin(frame):
    return (frame["age"] - 48) / 25 + 0.5 * (frame["visits"] - 2) + 1.2 * frame["income"] - 1.5


def labelled(frame, seed=0, shift=0.0):
    rng, margins = np.random.default_rng(seed + 99), margin(frame) + shift
    chances = softmax(np.c_[-margins, 0 * margins, margins], axis=1).cumsum(axis=1)
    return frame.assign(
        bought=(rng.random(len(frame)) < expit(margins)).astype(float),
        spent=10 + margins + rng.normal(size=len(frame)),
        tier=CLASSES[(rng.random((len(frame), 1)) > chances[:, :2]).sum(axis=1)],
    )


TRAINING = people(per_day=20_000, seed=1000)
BACKGROUND = TRAINING[FEATURES][:20]
MODELS = {
    "bought": LogisticRegression(max_iter=500).fit(TRAINING[FEATURES], TRAINING["bought"]),
    "spent": LinearRegression().fit(TRAINING[FEATURES], TRAINING["spent"]),
    "tier": LogisticRegression(max_iter=500).fit(TRAINING[FEATURES], TRAINING["tier"]),
}


def explainer(label="bought", **options):
    return daskshap.Explainer(MODELS[label], BACKGROUND, **options)


def summary(frame, label="bought", **options):
    return daskshap.summarize(frame, explainer(label), "ts", label=label, **options)


def job(folder, label="bought", **changes):
    """On `folder/data`. A key such as `data__weight` changes one setting."""
    BACKGROUND.to_parquet(folder / "background.parquet")
    sections = {
        "model": {"fitted": MODELS[label]},
        "data": {"path": folder / "data", "keep": ["id"], "time": "ts", "label": label},
        "explainer": {"background": folder / "background.parquet"},
        "reduce": {"by": ["shop"]},
        "output": {"path": folder / "out"},
        "cluster": {"engine": "serial"},
    }
    for key, value in changes.items():
        section, name = key.split("__")
        sections.setdefault(section, {})[name] = value
    return daskshap.Job(**sections)


def write(folder, frame):
    (folder / "data").mkdir(exist_ok=True)
    for number, rows in frame.groupby("day"):
        rows.to_parquet(folder / "data" / f"{number}.parquet")


def of_all_rows(metrics, metric):
    return metrics[metrics["segment"].isna() & (metrics["metric"] == metric)].reset_index()
