"""What monitoring adds to explaining, on one thread, with daily windows."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd
import xgboost
from threadpoolctl import threadpool_limits

import daskshap
from benchmarks import workloads
from benchmarks.measure import print_table
from daskshap import demo
from daskshap.kernels import profiles
from daskshap.reducers.glimpses import Glimpses
from daskshap.reducers.reducer import Batch

# The steps of summarising that serve the monitor alone.
STEPS = [(profiles, "tally"), (Glimpses, "update"), (Glimpses, "merge"), (Batch.keys, "func")]


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def line(name: str, model: object, table: pd.DataFrame, by: list[str]) -> dict[str, str]:
    explainer, spent = daskshap.Explainer(model, threads=1), []

    def clocked(step: Callable) -> Callable:
        def run(*given: object) -> object:
            started, result = time.process_time(), step(*given)
            spent.append(time.process_time() - started)
            return result

        return run

    daskshap.summarize(table[:20_000], explainer, "time", by=by).drift()  # compiles the kernels
    explaining = seconds(lambda: explainer(table))
    with ExitStack() as stack:
        for owner, step in STEPS:
            stack.enter_context(patch.object(owner, step, clocked(getattr(owner, step))))
        summary = daskshap.summarize(table, explainer, "time", by=by)
    judging = seconds(summary.drift)
    return {
        "Table": name,
        "Explaining, seconds": f"{explaining:.1f}",
        "Its statistics": f"{sum(spent) / explaining:.0%}",
        "Judging": f"{judging / explaining:.0%}",
        "Judging a window, ms": f"{1000 * judging / table['time'].dt.date.nunique():.0f}",
    }


def main() -> None:
    rng, model = np.random.default_rng(0), workloads.flights_xgboost(6, 300)
    flights = workloads.flights().sort_values("time_hour").rename(columns={"time_hour": "time"})
    flights = flights[["time", *demo.FEATURES]]
    # A row mixes two flights of its day, so that all rows differ.
    days = [rows for _, rows in flights.groupby(flights["time"].dt.date)][:40]
    halves = [[x.iloc[rng.integers(len(x), size=30_000), at::2] for x in days] for at in (0, 1)]
    busy = pd.concat([pd.concat(each, ignore_index=True) for each in halves], axis=1)
    wide = pd.DataFrame(rng.normal(size=(300_000, 500)).astype("f4")).add_prefix("x")
    target = wide[:20_000] @ rng.normal(size=500)
    wide_model = xgboost.train({"max_depth": 6}, xgboost.DMatrix(wide[:20_000], target), 300)
    wide["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(wide.index // 30_000, unit="D")
    with threadpool_limits(1):
        print_table(
            [
                line("flights-d6, 900 rows a day", model, flights, ["origin"]),
                line("flights-d6, 30,000 rows a day", model, busy, ["origin"]),
                line("500 features, 30,000 rows a day", wide_model, wide, []),
            ]
        )


if __name__ == "__main__":
    main()
