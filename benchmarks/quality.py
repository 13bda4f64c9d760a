"""Estimates and incidents of performance on real streams, slices, and what metrics cost a job."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

import daskshap
from benchmarks import jobs, workloads
from benchmarks.drift import features_of, windowed
from benchmarks.measure import print_table
from benchmarks.streams import STREAMS

TRIALS = 40
TURNS = 3
# For each stream, the window that gives it some hundred rows, and a number to predict.
WINDOWS = {"flights": "day", "groceries": "day"}
NUMBERS = {"hotel": "lead_time", "groceries": "sales_value", "records": "dollar_value"}


def trained(table: pd.DataFrame, metric: str) -> xgboost.Booster:
    table = table.sample(min(len(table), 100_000), random_state=0)
    matrix = xgboost.DMatrix(features_of(table), table["target"], enable_categorical=True)
    objective = "binary:logistic" if metric == "auc" else "reg:squarederror"
    return xgboost.train({"objective": objective, "max_depth": 4, "eta": 0.15}, matrix, 50)


def by_window(results, metric: str) -> pd.DataFrame:
    return results.metrics().query("metric == @metric").reset_index(drop=True)


def by_peer(python: str, table: pd.DataFrame, metric: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(path := Path(folder, "rows"), index=False)
        command = [python, "-W", "ignore", "-P", Path(__file__).with_name("quality_peer.py")]
        return np.array(
            json.loads(subprocess.check_output([*command, path, metric]).splitlines()[-1])
        )


def of_stream(name: str, stream: pd.DataFrame, metric: str, peer: str | None) -> dict[str, str]:
    """The first quarter trains the model, the second has labels, and the rest has none."""
    window = WINDOWS.get(name, "week")
    table, _ = windowed(stream.astype({"target": float}), window)
    table = table.assign(**features_of(table))
    quarter = table["window"].max() // 4
    model = trained(table[table["window"] < quarter], metric)
    table = table[table["window"] >= quarter]
    known, explainer = table["window"] < 2 * quarter, daskshap.Explainer(model)
    labelled = daskshap.summarize(table, explainer, "time", window, label="target")
    early = table.assign(target=table["target"].where(known))
    ours = by_window(daskshap.summarize(early, explainer, "time", window, label="target"), metric)
    truth, is_late = by_window(labelled, metric)["value"], ours["labelled"] == 0
    guesses = {"Ours": ours["estimate"][is_late], "No change": truth[~is_late].mean()}
    if peer:
        features = features_of(table)
        scores = model.predict(xgboost.DMatrix(features, enable_categorical=True))
        codes = {x: own.cat.codes for x, own in features.select_dtypes("category").items()}
        rows = features.assign(**codes).assign(
            score=scores, known=known, **table[["window", "target"]]
        )
        guesses["NannyML"] = by_peer(
            peer, rows.astype({"target": int if metric == "auc" else float}), metric
        )
    judged = ours["estimate_low"][is_late].notna() & truth[is_late].notna()
    holds = truth.between(ours["estimate_low"], ours["estimate_high"])[is_late][judged]
    incidents = labelled.incidents().query("kind == 'performance'")
    return {
        "Stream": name,
        "Metric": metric,
        "Windows": f"{judged.sum()} {window}s",
        **{x: f"{(truth[is_late] - own)[judged].abs().mean():.3g}" for x, own in guesses.items()},
        "In the interval": f"{holds.mean():.0%}",
        "Open an incident": f"{len(incidents) / len(truth):.1%}",
    }


def of_slices() -> dict[str, str]:
    """The labels are drawn from the model's own chances, and then flipped in a slice."""
    model, flights = workloads.flights_xgboost(4, 100), workloads.flight_features()
    explainer, rng, found, false = daskshap.Explainer(model), np.random.default_rng(0), [], []
    while len(found) < TRIALS:
        rows = flights.sample(50_000, random_state=rng)
        first, second = (
            rows[name]
            for name in rng.choice(["distance", "temp", "humid", "sched_dep_time", "day"], 2, False)
        )
        inside = first >= first.quantile(0.86)
        inside &= second <= second[inside].quantile(0.02 / inside.mean())
        labels = rng.random(len(rows)) < model.inplace_predict(rows)
        clean, spoilt = (
            daskshap.summarize(rows.assign(y=y), explainer, label="y").slices()
            for y in (labels, labels ^ inside)
        )
        named = rows.eval(spoilt["slice"][0]) if len(spoilt) else ~inside
        found.append((named & inside).sum() > 0.8 * (named | inside).sum())
        false.append(len(clean) > 0)
    return {
        "Planted slice comes first": f"{sum(found)} of {TRIALS}",
        "Noise gives a slice": f"{sum(false)} of {TRIALS}",
    }


def of_cost() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng = Path(scratch), np.random.default_rng(0)
        model, data = jobs.flights_model(folder), jobs.write_flights(folder / "data", 3_000_000, 30)
        booster = workloads.flights_xgboost(6, 300)
        for file in data.iterdir():
            rows = pd.read_parquet(file)
            chances = booster.inplace_predict(rows[booster.feature_names])
            rows.assign(late=rng.random(len(rows)) < chances).to_parquet(file, index=False)
        flags, seconds = [*jobs.MONITORED, "--workers", "2"], np.empty((TURNS, 2))
        for turn, labelled in np.ndindex(seconds.shape):
            out = folder / f"out-{turn}-{labelled}"
            seconds[turn, labelled] = jobs.explain(
                model, data, out, *flags, *["--label", "late"] * labelled
            ).seconds
    plain, labelled = seconds.min(axis=0)
    return {
        "Without labels, seconds": f"{plain:.1f}",
        "With labels": f"{labelled:.1f}",
        "Ratio": f"{labelled / plain:.2f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["streams", "slices", "cost"])
    parser.add_argument("--peer", metavar="PYTHON", help="with NannyML")
    given, lines = parser.parse_args(), []
    for name, source in STREAMS.items() if "streams" in given.parts else ():
        stream = source.load()
        lines.append(of_stream(name, stream, "auc", given.peer))
        if number := NUMBERS.get(name):
            stream = stream.assign(target=stream[number]).drop(columns=number)
            lines.append(of_stream(name, stream, "rmse", given.peer))
    if lines:
        print_table(sorted(lines, key=lambda line: line["Metric"]))
    for part, measure in (("slices", of_slices), ("cost", of_cost)):
        if part in given.parts:
            print_table([measure()])


if __name__ == "__main__":
    main()
