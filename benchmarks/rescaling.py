"""How far rescaled values lie from the Shapley values of the same output, found by enumeration."""

from functools import partial

import numpy as np
import xgboost
from sklearn.calibration import CalibratedClassifierCV

import daskshap
from benchmarks import workloads
from benchmarks.measure import print_table

FEATURES = ["sched_dep_time", "carrier", "origin", "distance", "temp", "humid", "precip", "visib"]
ROWS, BACKGROUND = 200, 50


def models(x, late):
    booster = partial(xgboost.XGBClassifier, n_estimators=100, max_depth=6, n_jobs=1)
    yield "XGBoost's probability", booster().fit(x, late)
    for method in ("sigmoid", "isotonic"):
        calibrated = CalibratedClassifierCV(booster(), method=method, cv=3)
        yield f"Calibrated, {method}", calibrated.fit(x, late)


def distances(model, rows, background):
    rescaled, exact = (
        daskshap.Explainer(model, background, method, scale="response")(rows).values
        for method in ("treeshap", "exact")
    )
    relative = np.sqrt(np.mean((rescaled - exact) ** 2) / np.mean(exact**2))
    same_top = np.abs(rescaled).argmax(axis=1) == np.abs(exact).argmax(axis=1)
    return {
        "Relative distance": f"{relative:.1%}",
        "Largest difference": f"{np.abs(rescaled - exact).max():.3f}",
        "Same top feature": f"{same_top.mean():.0%}",
    }


if __name__ == "__main__":
    table, late = workloads.flight_features()[FEATURES], workloads.flights()["late"]
    rows, background = table[-ROWS:], table[:BACKGROUND]
    trained = models(table[:50_000], late[:50_000])
    print_table([{"Model": name, **distances(model, rows, background)} for name, model in trained])
