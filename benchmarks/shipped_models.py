"""Wrappers against their parts, CatBoost's target statistics against its own SHAP, and reasons."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import catboost
import numpy as np
import xgboost
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import daskshap
from benchmarks import jobs, workloads
from benchmarks.measure import print_table, relative_error, timed
from daskshap import demo

ROWS, BACKGROUND = 16_384, 100


def wrapped():
    """Each wrapper, its scale, and its parts with the scale on which it uses them."""
    x, late = workloads.flight_features()[:20_000], workloads.flights()["late"][:20_000]
    booster = partial(xgboost.XGBClassifier, n_estimators=100, max_depth=6, n_jobs=1)
    regressor = partial(xgboost.XGBRegressor, n_estimators=100, max_depth=6, n_jobs=1)
    members = [
        ("a", booster()),
        ("b", make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())),
    ]
    for method in ("sigmoid", "isotonic"):
        model = CalibratedClassifierCV(booster(), method=method, cv=3).fit(x, late)
        parts = [each.estimator for each in model.calibrated_classifiers_]
        yield f"Calibrated, {method}, 3 folds", model, "raw", parts, "response"
    model = FixedThresholdClassifier(booster(), threshold=0.3).fit(x, late)
    yield "Threshold", model, "raw", [model.estimator_], "response"
    model = ensemble.VotingClassifier(members, voting="soft").fit(x, late)
    yield "Soft voting", model, "raw", model.estimators_, "response"
    model = ensemble.StackingClassifier(members, cv=2).fit(x, late)
    yield "Stacking, log-odds", model, "raw", model.estimators_, "response"
    yield "Stacking, probability", model, "response", model.estimators_, "response"
    model = ensemble.BaggingRegressor(regressor(), 3).fit(x, late)
    yield "Bagged regressors", model, "raw", model.estimators_, "raw"
    model = MultiOutputRegressor(regressor()).fit(x, np.c_[late, x["distance"]])
    yield "Two targets", model, "raw", model.estimators_, "raw"
    # A plain regressor has no response to rescale to, so the peer has a log link of its own.
    model = TransformedTargetRegressor(regressor(), func=np.log, inverse_func=np.exp).fit(
        x, 1 + late
    )
    peer = regressor(objective="count:poisson").fit(x, 1 + late)
    yield "Logarithm of the target", model, "raw", [peer], "response"


def seconds(model, scale):
    rows = workloads.flight_features()[-ROWS:]
    explainer = daskshap.Explainer(model, rows[:BACKGROUND], scale=scale, threads=1)
    return timed(lambda: explainer(rows), 2)[0]


def wrappers():
    table = []
    for name, model, scale, parts, of_parts in wrapped():
        ours, theirs = seconds(model, scale), sum(seconds(part, of_parts) for part in parts)
        figures = {"Rows/s": f"{ROWS / ours:,.0f}", "Time / its parts'": f"{ours / theirs:.2f}"}
        table.append({"Wrapper": name, **figures})
    print_table(table)


@workloads.kept
def default_catboost():
    model = catboost.CatBoostClassifier(
        cat_features=demo.CATEGORIES, verbose=0, allow_writing_files=False
    )
    return model.fit(workloads.flight_features(True)[:50_000], workloads.flights()["late"][:50_000])


def target_statistics():
    model, rows, table = default_catboost(), workloads.flight_features(True)[-65_536:], []

    def native():
        pool = catboost.Pool(rows, cat_features=demo.CATEGORIES)
        return model.get_feature_importance(pool, type="ShapValues", thread_count=1)[:, :-1]

    theirs, expected = timed(native)
    for name, background in (("none", None), (f"{BACKGROUND} rows", rows[:BACKGROUND])):
        ours, found = timed(lambda b=background: daskshap.Explainer(model, b, threads=1)(rows), 2)
        difference = (
            "" if background is not None else f"{relative_error(found.values, expected):.0e}"
        )
        figures = {"Rows/s": f"{len(rows) / ours:,.0f}", "× ShapValues": f"{theirs / ours:.1f}"}
        table.append({"Background": name, **figures, "Difference from it": difference})
    print_table(table)


def reasons():
    rows = workloads.flight_features()[:300_000]
    explainer = daskshap.Explainer(workloads.flights_xgboost(6, 300), threads=1)
    choices = {"none": None, "top = 4": {"top": 4}, "only = true": {"top": 4, "only": True}}
    frames, runs, sizes = ({name: [] for name in choices} for _ in range(3))
    with TemporaryDirectory() as scratch:
        model, data = jobs.flights_model(Path(scratch)), Path(scratch, "data")
        jobs.write_flights(data, 2_000_000, 8)
        for turn in range(3):  # in turns, so that a busy spell hits all alike
            for name, settings in choices.items():
                explain = partial(daskshap.explain, rows, explainer, reasons=settings)
                frames[name].append(timed(explain, 2)[0])
                out = Path(scratch, f"{name} {turn}")
                flags = [
                    f"--set=reasons.{key}={str(x).lower()}" for key, x in (settings or {}).items()
                ]
                runs[name].append(jobs.explain(model, data, out, *jobs.MONITORED, *flags).seconds)
                sizes[name].append(sum(each.stat().st_size for each in (out / "values").iterdir()))
    measures = {"Time of a frame": frames, "Time of a job": runs, "Size of values/": sizes}
    print_table(
        [
            {"Reasons": name}
            | {title: f"{min(x[name]) / min(x['none']):.2f}" for title, x in measures.items()}
            for name in list(choices)[1:]
        ]
    )


if __name__ == "__main__":
    for section in (wrappers, target_statistics, reasons):
        if section.__name__ in sys.argv or len(sys.argv) == 1:
            section()
