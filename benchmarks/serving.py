"""Single rows, probabilities, and a fresh worker's first rows, all of flights-d6 on one thread."""

import os
import pickle
import subprocess
import sys
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import xgboost

import daskshap
from benchmarks import workloads
from benchmarks.measure import print_table, timed
from daskshap.engines.broadcast import Broadcast

_WORKER = """
import pickle, sys, time
import daskshap.explainer, daskshap.results.of_attribution, daskshap.frames.summarize
shared, rows = pickle.load(sys.stdin.buffer)
started = time.perf_counter()
daskshap.summarize(rows, shared.open(), time="time_hour", by="origin")
print(time.perf_counter() - started)
"""


def classifier() -> xgboost.XGBClassifier:
    model = xgboost.XGBClassifier(n_jobs=1)
    model.load_model(workloads.flights_xgboost(6, 300).save_raw())
    return model


def single_rows() -> None:
    model, table = classifier(), workloads.flight_features()
    records, frame = table[:1000].to_dict("records"), table[:1]
    make, array = partial(daskshap.Explainer, model), frame.to_numpy()
    margin = make()
    calls = {
        "`predict_proba` of a one-row DataFrame": lambda _: model.predict_proba(frame),
        "`predict_proba` of a one-row array": lambda _: model.predict_proba(array),
        "Log-odds": margin,
        "Log-odds, and `reasons()`": lambda record: margin(record).reasons(),
        "Log-odds, against 100 rows": make(table[-100:]),
        "Probability, against 100 rows": make(table[-100:], scale="response"),
        "Probability, against 10,000 rows": make(table[-10_000:], scale="response"),
    }
    turns = {name: [] for name in calls}
    for _ in range(3):  # of which the first warms up
        for name, call in calls.items():
            turns[name].append([timed(partial(call, record))[0] for record in records])
    times = {name: 1000 * np.concatenate(own[1:]) for name, own in turns.items()}
    peer = np.median(next(iter(times.values())))
    print_table(
        [
            {
                "Call": name,
                "Median, ms": f"{np.median(own):.2f}",
                "99th percentile, ms": f"{np.quantile(own, 0.99):.2f}",
                "Time / the first's": f"{np.median(own) / peer:.2f}",
            }
            for name, own in times.items()
        ]
    )


def probabilities() -> None:
    model, table, line = classifier(), workloads.flight_features(), {}
    for size in (100, 10_000):
        make = partial(daskshap.Explainer, model, table[-size:], threads=1)
        margin, chance = (
            timed(lambda scale=scale, make=make: make(scale=scale)(table[:100_000]), 3)[0]
            for scale in ("raw", "response")
        )
        line[f"Probability / log-odds, against {size:,} rows"] = f"{chance / margin:.1f}"
    print_table([line])


def fresh_worker() -> None:
    """From receiving the model to the summary of a first batch, with an empty cache of kernels."""
    explainer, rows = daskshap.Explainer(classifier(), threads=1), workloads.flights()[:32_768]
    daskshap.summarize(rows, explainer, time="time_hour", by="origin")

    def seconds(with_kernels: bool) -> float:
        given = pickle.dumps((Broadcast.of(explainer, with_kernels=with_kernels), rows))
        with TemporaryDirectory() as cache:
            settings = os.environ | {"NUMBA_CACHE_DIR": cache}
            command = [sys.executable, "-c", _WORKER]
            return float(subprocess.check_output(command, input=given, env=settings))

    print_table(
        [
            {
                "Compiling, s": f"{seconds(False):.1f}",
                "With the driver's kernels, s": f"{seconds(True):.1f}",
            }
        ]
    )


if __name__ == "__main__":
    for section in (single_rows, probabilities, fresh_worker):
        if section.__name__ in sys.argv or len(sys.argv) == 1:
            section()
