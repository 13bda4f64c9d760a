"""Whole jobs on two workers, against the first release and against only scoring the table."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks import jobs
from benchmarks.earlier import FIRST_RELEASE, ROOT, package_at
from benchmarks.measure import print_table, timed

FLAGS = [*jobs.MONITORED, "--workers", "2"]
SCORING = """
import sys, dask.dataframe as dd, distributed, xgboost.dask

model, data, out = sys.argv[1:]
booster = xgboost.Booster(model_file=model)
settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
with distributed.Client(n_workers=2, **settings) as client:
    table = dd.read_parquet(data)
    scores = xgboost.dask.inplace_predict(client, booster, table[booster.feature_names])
    table[["flight_id", "time_hour"]].assign(score=scores).to_parquet(out, overwrite=True)
"""


def both(model: Path, data: Path) -> list[pd.Series]:
    """The release's run, and ours. Each has an output folder of its own."""
    packages = {"release": package_at(FIRST_RELEASE), "ours": ROOT}
    return [
        jobs.explain(model, data, Path(f"{data}-{name}"), *FLAGS, package=package)
        for name, package in packages.items()
    ]


def line(measure: str, peer: float, ours: float, name: str = "first release") -> dict[str, str]:
    figures = {
        "Ours": f"{ours:,.1f}",
        "Peer's": f"{peer:,.1f}",
        "Ours / peer's": f"{ours / peer:.2f}",
    }
    found = {"Measure": measure, "Peer": name} | figures
    print(found, file=sys.stderr)
    return found


def large_table(model: Path, folder: Path) -> Iterator[dict[str, str]]:
    data = jobs.write_flights(folder / "large", 3_000_000, 30)
    release, ours = both(model, data)
    yield line("3 million rows, seconds", release.seconds, ours.seconds)
    yield line("3 million rows, MB of memory", release.memory / 1e6, ours.memory / 1e6)
    command = [sys.executable, "-c", SCORING, model, data, folder / "scores"]
    scoring = timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]
    yield line("3 million rows, seconds", scoring, ours.seconds, "only scoring them")
    print(ours.manifest["timings"], file=sys.stderr)


def small_files(model: Path, folder: Path) -> Iterator[dict[str, str]]:
    data = jobs.write_flights(folder / "small", 150_000, 500)
    release, ours = both(model, data)
    yield line("500 files of 300 rows, seconds", release.seconds, ours.seconds)
    states = (Path(f"{data}-{name}", "_state").rglob("*") for name in ("release", "ours"))
    sizes = (sum(each.stat().st_size for each in files if each.is_file()) for files in states)
    yield line("Their state, MB", *(size / 1e6 for size in sizes))
    for night in ("one more file", "nothing new"):
        turns = []
        for turn in range(3):
            if night == "one more file":
                shutil.copy(data / "000499.parquet", data / f"new-{turn}.parquet")
            turns.append([run.seconds for run in both(model, data)])
        yield line(f"A night with {night}, seconds", *map(min, zip(*turns, strict=True)))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = jobs.flights_model(folder)
        for rows in (300, 50_000):  # so that both have compiled their kernels
            both(model, jobs.write_flights(folder / f"warm-{rows}", rows, 1))
        print_table([*large_table(model, folder), *small_files(model, folder)])


if __name__ == "__main__":
    main()
