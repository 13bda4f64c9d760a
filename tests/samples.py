"""Small tables and models that many tests share."""

import numpy as np
import pandas as pd
import xgboost

CARRIERS = ["UA", "AA", "NA", "9E", "DL"]


def table(rows=400, seed=0, missing=True):
    """Four numeric columns and two categorical ones, whose labels are in no sorted order."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "temp": rng.normal(10, 8, rows).round(1),
            "carrier": pd.Categorical(rng.choice(CARRIERS, rows), CARRIERS),
            "wind": rng.exponential(2, rows) * (rng.random(rows) > 0.2),
            "gate": pd.Categorical(rng.choice([30, -2, 7], rows), [30, -2, 7]),
            "hour": rng.integers(0, 24, rows),
            "noise": rng.normal(size=rows),
        }
    )
    if missing:
        frame.loc[rng.random(rows) < 0.1, "temp"] = np.nan
        frame.loc[rng.random(rows) < 0.05, "carrier"] = np.nan
    return frame


def target(frame):
    cold = frame["temp"].fillna(-5).to_numpy() < 5
    late = frame["carrier"].isin(["UA", "NA"]).to_numpy()
    return (
        cold * frame["wind"].to_numpy()
        + late * (frame["hour"].to_numpy() / 8)
        + 2 * (frame["gate"] == 7).to_numpy()
        + 0.3 * frame["noise"].to_numpy()
    )


def numeric(frame):
    return frame.assign(carrier=frame["carrier"].cat.codes, gate=frame["gate"].cat.codes).astype(
        float
    )


def booster(frame=None, labels=None, rounds=12, **settings):
    frame = table() if frame is None else frame
    matrix = xgboost.DMatrix(
        frame, target(frame) if labels is None else labels, enable_categorical=True
    )
    return xgboost.train({"max_depth": 4, "nthread": 1, **settings}, matrix, rounds)
