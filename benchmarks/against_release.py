"""Tree models against the first release, on one thread. Times include preparing the model."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.earlier import FIRST_RELEASE, ROOT, package_at
from benchmarks.measure import print_table, relative_error, timed

TURNS = 3


class Case(NamedTuple):
    model: tuple  # a function of `workloads`, and its arguments
    rows: int = 100_000
    background: int = 0
    interactions: bool = False
    calls: int = 0  # of an explainer that is already made


D6 = ("flights_xgboost", 6, 300)
CASES = {
    "flights-d6": Case(D6, 300_000),
    "flights-d6, background": Case(D6, 300_000, background=10_000),
    "flights-d6, interactions": Case(D6, 20_000, interactions=True),
    "flights-d10": Case(("flights_xgboost", 10, 100), 32_768),
    "wide-d8": Case(("wide_xgboost",), 65_536),
    "forest": Case(("flights_forest",), 4096),
    "XGBoost, depth 4": Case(("flights_xgboost", 4, 300), 300_000),
    "XGBoost, depth 6, categories": Case((*D6, True)),
    "XGBoost, depth 8": Case(("flights_xgboost", 8, 150), 65_536),
    "XGBoost, depth 6, 500 features": Case(("synthetic_xgboost", 6, 500, 1), 32_768),
    "XGBoost, depth 7, 3 classes": Case(("synthetic_xgboost", 7, 30, 3), 65_536),
    "LightGBM, depth 6": Case(("flights_shallow_lightgbm", 6), 200_000),
    "LightGBM, depth 8, categories": Case(("flights_shallow_lightgbm", 8, True), 65_536),
    "CatBoost, depth 6": Case(("flights_catboost", 6), 200_000),
    "CatBoost, depth 8, categories": Case(("flights_catboost", 8, True), 65_536),
    **{f"flights-d6, {rows:,} a call": Case(D6, rows, calls=9) for rows in (1, 100, 2000)},
    **{
        f"flights-d6, background, {rows:,} a call": Case(D6, rows, 1000, calls=2)
        for rows in (1, 100, 2000)
    },
}


def use_package(folder: Path) -> None:
    sys.path.insert(0, str(folder))


@cache
def loaded(name: str, *settings: Any) -> tuple[Any, Any]:
    from benchmarks import workloads

    model = getattr(workloads, name)(*settings)
    if name == "synthetic_xgboost":
        return model, workloads.synthetic(settings[1])[0]
    if name == "wide_xgboost":
        return model, workloads.wide()[0]
    return model, workloads.flight_features(any(each is True for each in settings))


def explain(case: Case, precision: str) -> tuple[float, np.ndarray]:
    """In a process that has one of the two packages. Returns the seconds, and some values."""
    import daskshap

    model, table = loaded(*case.model)
    rows, background = table[: case.rows], table[-case.background :] if case.background else None

    def prepare() -> Any:
        explainer = daskshap.Explainer(model, background, precision=precision, threads=1)
        return explainer.interactions if case.interactions else explainer

    call = prepare() if case.calls else lambda rows: prepare()(rows)
    seconds, attribution = timed(lambda: call(rows), case.calls or 1)
    return seconds, attribution.values[-500:]


def predict(case: Case) -> float:
    model, table = loaded(*case.model)
    if hasattr(model, "inplace_predict"):
        return timed(lambda: model.inplace_predict(table[: case.rows]), case.calls or 1)[0]
    return np.nan


def measure(name: str, old: Any, new: Any, precisions: list[str]) -> dict[str, str]:
    case, line = CASES[name], {"Workload": name}
    for precision in precisions:
        times = []
        for _ in range(TURNS):  # taking turns gives each the same chance of a quiet machine
            before, now = (each.submit(explain, case, precision).result() for each in (old, new))
            times.append([before[0], now[0], new.submit(predict, case).result()])
        release, ours, scoring = np.min(times, axis=0)
        line[f"{precision} × release"] = f"{release / ours:.1f}"
        line[f"{precision} time / predict"] = f"{ours / scoring:.2f}".replace("nan", "")
        line[f"{precision} difference"] = f"{relative_error(now[1], before[1]):.0e}"
    print(line, file=sys.stderr)
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"any of {list(CASES)}")
    parser.add_argument("--float32", action="store_true", help="time that precision too")
    given = parser.parse_args()
    precisions = ["float64", "float32"] if given.float32 else ["float64"]
    with ExitStack() as stack:
        processes = [
            stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"), use_package, [each]))
            for each in (package_at(FIRST_RELEASE), ROOT)
        ]
        print_table([measure(name, *processes, precisions) for name in given.names or CASES])


if __name__ == "__main__":
    main()
