"""What a comparison costs, against explaining the same rows with each of its two models."""

import argparse
import resource
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, run
from sys import executable
from tempfile import TemporaryDirectory
from typing import Any

from sklearn.linear_model import LogisticRegression

import daskshap
from benchmarks import workloads
from benchmarks.measure import print_table

BY = ["carrier", "origin"]


def cpu_seconds() -> float:
    """Of this process and its ended children, so that others on the machine matter less."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def line(
    name: str, explain: list[Callable[[], Any]], compare: Callable[[], Any], turns: int
) -> dict:
    """Each is timed once in every turn, and its least time counts."""
    seconds = [[] for _ in range(3)]
    for _ in range(turns):
        for own, work in zip(seconds, [*explain, compare], strict=True):
            started = cpu_seconds()
            work()
            own.append(cpu_seconds() - started)
    old, new, both = map(min, seconds)
    return {
        "Models": name,
        "Two explanations, s": f"{old + new:.2f}",
        "Comparison, s": f"{both:.2f}",
        "Ratio": f"{both / (old + new):.2f}",
    }


def in_memory(turns: int) -> None:
    table = workloads.flights()
    features = workloads.flight_features()
    deep = workloads.flights_xgboost(6, 300)
    shallow = workloads.flights_xgboost(4, 100)
    filled = features.fillna(features.mean())
    standard = (filled - filled.mean()) / filled.std()
    linear = [LogisticRegression(C=each).fit(standard, table["late"]) for each in (1e-4, 1)]
    linear_table = table.assign(**standard.add_prefix("z_"))
    linear_options = {"features": list(standard.add_prefix("z_")), "background": linear_table[:100]}
    cases = {
        "flights-d6 and LightGBM": ([deep, workloads.flights_lightgbm()], table, {}),
        "flights-d4 and flights-d6": ([shallow, deep], table, {}),
        "The same, with 100 background rows": ([shallow, deep], table, {"background": table[:100]}),
        "Two of depth 4, with 50 and 100 trees": ([shallow[:50], shallow], table, {}),
        "Two logistic regressions": (linear, linear_table, linear_options),
    }
    lines = []
    for name, (models, rows, options) in cases.items():
        both = [daskshap.Explainer(model, threads=1, **options) for model in models]
        explain = [partial(explainer, rows) for explainer in both]
        compare = partial(daskshap.compare, rows, *both, by=BY, keep="flight_id")
        lines.append(line(name, explain, compare, turns))
    print_table(lines)


def as_commands(turns: int) -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        workloads.flights().to_parquet(folder / "flights.parquet")
        workloads.flights_xgboost(4, 100).save_model(folder / "old.json")
        workloads.flights_xgboost(6, 300).save_model(folder / "new.json")
        shared = ["flights.parquet", "--by", ",".join(BY), "--keep", "flight_id"]

        def command(name: str, models: list[str], *flags: str) -> Callable[[], Any]:
            words = [executable, "-m", "daskshap", name, *models, *shared, "--engine", "serial"]
            quiet = {"stdout": DEVNULL, "stderr": DEVNULL}
            return partial(run, [*words, *flags], cwd=folder, check=True, **quiet)

        explain = [
            command("explain", [f"{side}.json"], "--out", side, "--overwrite", "--no-values")
            for side in ("old", "new")
        ]
        compare = command("compare", ["old.json", "new.json"], "--out", "compared")
        print_table([line("flights-d4 and flights-d6, as commands", explain, compare, turns)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3)
    turns = parser.parse_args().turns
    warnings.filterwarnings("ignore", "The models have no common background")
    in_memory(turns)
    as_commands(turns)
