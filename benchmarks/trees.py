"""TreeSHAP against its peers, on one thread. Our times include preparing the model."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import xgboost

import daskshap
from benchmarks import jobs, workloads
from benchmarks.measure import print_table, relative_error, timed, version

ROWS = 100_000
TURNS = 3


@dataclass
class Workload:
    model: Any
    rows: pd.DataFrame
    peer_name: str
    peer: Callable[[pd.DataFrame], np.ndarray]
    peer_rows: int  # a peer without preparation has the same rate on fewer rows
    predict: Callable[[pd.DataFrame], Any]
    background: pd.DataFrame | None = None
    interactions: bool = False

    def ours(self, rows: pd.DataFrame, precision: str) -> np.ndarray:
        explainer = daskshap.Explainer(self.model, self.background, precision=precision, threads=1)
        return (explainer.interactions if self.interactions else explainer)(rows).values


def boosted(
    model: xgboost.Booster, rows: pd.DataFrame, peer_rows: int, interactions: bool = False
) -> Workload:
    call = "pred_interactions" if interactions else "pred_contribs"

    def native(some: pd.DataFrame) -> np.ndarray:
        values = model.predict(xgboost.DMatrix(some, enable_categorical=True), **{call: True})
        return values[:, :-1, :-1] if interactions else values[:, :-1]

    return Workload(
        model,
        rows[:ROWS],
        f"{version('xgboost')} `{call}`",
        native,
        peer_rows,
        model.inplace_predict,
        None,
        interactions,
    )


def lightgbm() -> Workload:
    model = workloads.flights_lightgbm()
    peer = f"{version('lightgbm')} `pred_contrib`"
    return Workload(
        model,
        workloads.flight_features()[:ROWS],
        peer,
        lambda rows: model.predict(rows, pred_contrib=True)[:, :-1],
        3000,
        model.predict,
    )


def forest(model: Any, rows: int, peer_rows: int) -> Workload:
    import shap

    peer = shap.TreeExplainer(model).shap_values
    return Workload(
        model,
        workloads.flight_features()[-rows:],
        version("shap"),
        lambda rows: peer(rows, check_additivity=False),
        peer_rows,
        model.predict,
    )


def background() -> Workload:
    from importlib.metadata import version as installed

    from woodelf import WoodelfExplainer

    model, features = (
        workloads.flights_xgboost(6, 300),
        workloads.flight_features().astype(np.float32),
    )
    reference = features[-10_000:]

    def woodelf(rows: pd.DataFrame) -> np.ndarray:
        return np.asarray(WoodelfExplainer(model, reference).shap_values(rows, verbose=False))

    return Workload(
        model,
        features[:ROWS],
        f"Woodelf {installed('woodelf_explainer')}",
        woodelf,
        ROWS,
        model.inplace_predict,
        reference,
    )


WORKLOADS = {
    "flights-d6": lambda: boosted(
        workloads.flights_xgboost(6, 300), workloads.flight_features(), 5000
    ),
    "flights-d8": lambda: boosted(
        workloads.flights_xgboost(8, 100), workloads.flight_features(), 3000
    ),
    "flights-d10": lambda: boosted(
        workloads.flights_xgboost(10, 100), workloads.flight_features(), 1500
    ),
    "wide-d8": lambda: boosted(workloads.wide_xgboost(), workloads.wide()[0], 4000),
    "500 features": lambda: boosted(
        workloads.synthetic_xgboost(6, 500, 1), workloads.synthetic(500)[0], 10_000
    ),
    "flights-d6, categorical": lambda: boosted(
        workloads.flights_xgboost(6, 300, True), workloads.flight_features(True), 4000
    ),
    "LightGBM": lightgbm,
    "forest": lambda: forest(workloads.flights_forest(), 20_000, 40),
    "default forest": lambda: forest(workloads.default_forest(), 2048, 3),
    "flights-d6, background": background,
    "flights-d6, interactions": lambda: boosted(
        workloads.flights_xgboost(6, 300), workloads.flight_features(), 1500, True
    ),
}


def measure(name: str) -> dict[str, str]:
    load = WORKLOADS[name]()
    works = {
        "peer": lambda: load.peer(load.rows[: load.peer_rows]),
        "predict": lambda: load.predict(load.rows),
        "float64": lambda: load.ours(load.rows, "float64"),
        "float32": lambda: load.ours(load.rows, "float32"),
    }
    seconds, found = dict.fromkeys(works, np.inf), {}
    # Taking turns gives each the same chance of a quiet machine. Only the first turn compiles.
    for each in list(works) * TURNS:
        took, found[each] = timed(works[each])
        seconds[each] = min(seconds[each], took)
    peer_rate = load.peer_rows / seconds["peer"]
    line = {"Workload": name, "Peer": load.peer_name, "Peer's rows/s": f"{peer_rate:,.0f}"}
    for precision in ("float64", "float32"):
        line[f"{precision} × peer"] = f"{len(load.rows) / seconds[precision] / peer_rate:.0f}"
        line[f"{precision} time / predict"] = f"{seconds[precision] / seconds['predict']:.1f}"
    line["Difference from peer"] = (
        f"{relative_error(found['float64'][: load.peer_rows], found['peer']):.0e}"
    )
    line["float32 error"] = f"{relative_error(found['float32'], found['float64']):.0e}"
    print(line, file=sys.stderr)
    return line


def importing() -> dict[str, str]:
    """Below this many rows, the peer is done before we have begun."""
    load = WORKLOADS["flights-d6"]()
    ours = timed(lambda: load.ours(load.rows[:1], "float64"), TURNS)[0]
    peer = timed(lambda: load.peer(load.rows[:1000]), TURNS)[0]
    return {"Importing the model, in rows of `pred_contribs`": f"{1000 * ours / peer:.0f}"}


def first_job() -> dict[str, str]:
    """A job needs more kernels than a small call: those for large batches and for summaries."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model, data = jobs.flights_model(folder), jobs.write_flights(folder / "data", ROWS, 1)
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "kernels")):
            first, second = (jobs.explain(model, data, folder / x, *jobs.MONITORED) for x in "ab")
    return {"A first job's compile, s": f"{first.seconds - second.seconds:.0f}"}


def first_compile() -> dict[str, str]:
    """The extra time of a first run, and of a first run on another model."""
    with tempfile.TemporaryDirectory() as cache:

        def seconds(depth: int, rounds: int) -> float:
            code = (
                "import daskshap; from benchmarks.workloads import *;"
                f"daskshap.Explainer(flights_xgboost({depth}, {rounds}))(flight_features()[:300])"
            )
            return timed(
                lambda: subprocess.run(
                    [sys.executable, "-c", code],
                    env=os.environ | {"NUMBA_CACHE_DIR": cache},
                    check=True,
                )
            )[0]

        return {
            "First compile, s": f"{seconds(6, 300) - seconds(6, 300):.1f}",
            "Another model, s": f"{seconds(10, 100) - seconds(10, 100):.1f}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"any of {list(WORKLOADS)}")
    names = parser.parse_args().names
    print_table([measure(name) for name in names or WORKLOADS])
    if not names:
        print_table([importing() | first_compile() | first_job()])


if __name__ == "__main__":
    main()
