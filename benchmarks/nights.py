"""Whole jobs on two workers against only scoring the table, and what later nights cost.

With `--peer FOLDER`, the whole jobs are also timed against the daskshap of another checkout.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import jobs
from benchmarks.measure import print_table, timed

Line = dict[str, str]

TURNS = 3
DAY_ROWS = 10_000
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


def line(measure: str, ours: float, peer: str, theirs: float) -> Line:
    found = {"Measure": measure, "Ours": f"{ours:,.1f}", "Against": peer, "Its": f"{theirs:,.1f}"}
    print(found, file=sys.stderr)
    return found | {"Ratio": f"{ours / theirs:.2f}"}


def first_run(model: Path, data: Path, package: Path = jobs.ROOT) -> pd.Series:
    shutil.rmtree(f"{data}-out", ignore_errors=True)
    return jobs.explain(model, data, Path(f"{data}-out"), *FLAGS, package=package)


def scoring_seconds(model: Path, data: Path) -> float:
    command = [sys.executable, "-c", SCORING, model, data, f"{data}-scores"]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]


def whole_jobs(model: Path, folder: Path, peer: Path | None) -> Iterator[Line]:
    for name, rows, files, by_time in (
        ("3 million rows, sorted by time", 3_000_000, 30, True),
        ("3 million rows, unsorted", 3_000_000, 30, False),
        ("500 files of 300 rows", 150_000, 500, True),
    ):
        data = jobs.write_flights(folder / name.replace(" ", "-"), rows, files, by_time)
        turns = []
        for _ in range(TURNS):
            theirs = first_run(model, data, peer).seconds if peer else scoring_seconds(model, data)
            ours = first_run(model, data)
            turns.append([ours.seconds, theirs])
        print(ours.manifest["timings"], file=sys.stderr)
        ours, theirs = np.min(turns, axis=0)
        yield line(f"{name}, seconds", ours, "the peer" if peer else "only scoring them", theirs)


def write_day(data: Path, rows: pd.DataFrame, day: int) -> None:
    times = pd.Timestamp("2020-01-01", tz="UTC") + pd.Timedelta(days=day)
    times += pd.to_timedelta(np.arange(len(rows)) * 8, unit="s")
    own = rows.assign(time_hour=times, flight_id=rows["flight_id"] + day * len(rows))
    own.to_parquet(data / f"{day:04}.parquet", index=False)


def later_nights(model: Path, folder: Path) -> Iterator[Line]:
    rows = pd.read_parquet(jobs.write_flights(folder / "day", DAY_ROWS, 1))
    flags = [*jobs.MONITORED, "--window", "day", "--workers", "2"]
    nights, firsts, seconds = {}, {}, {}
    for days in (36, 360):
        (data := folder / str(days)).mkdir()
        for day in range(days):
            write_day(data, rows, day)
        nights[days] = partial(jobs.explain, model, data, folder / f"{days}-out", *flags)
        firsts[days], seconds[days] = nights[days]().seconds, []
    for turn in range(TURNS):
        for days, night in nights.items():
            write_day(folder / str(days), rows, days + turn)
            seconds[days].append(night().seconds)
    yield line("A new day after 360, seconds", min(seconds[360]), "after 36", min(seconds[36]))

    files = sorted((folder / "360").iterdir())
    for first in range(0, len(files), 30):
        month = files[first : first + 30]
        pd.concat(map(pd.read_parquet, month)).to_parquet(folder / "360" / f"month-{first}.parquet")
        for file in month:
            file.unlink()
    compacted = nights[360]()
    assert compacted.manifest["last_run"]["rows_explained"] == 0
    print(compacted.manifest["timings"], file=sys.stderr)
    yield line(
        "A compaction of them all, seconds", compacted.seconds, "explaining them", firsts[360]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path)
    peer = parser.parse_args().peer
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = jobs.flights_model(folder)
        for rows in (300, 50_000):  # so that the kernels are compiled
            data = jobs.write_flights(folder / f"warm-{rows}", rows, 1)
            for package in {jobs.ROOT, peer or jobs.ROOT}:
                first_run(model, data, package)
        print_table(list(whole_jobs(model, folder, peer)))
        if not peer:
            print_table(list(later_nights(model, folder)))


if __name__ == "__main__":
    main()
