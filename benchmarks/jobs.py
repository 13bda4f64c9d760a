"""Tables on disk, and whole runs of the command line with their time and memory."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks import workloads
from daskshap import demo

ROOT = Path(__file__).parent.parent
MONITORED = ["--keep", "flight_id", "--time", "time_hour", "--window", "week", "--by", "origin"]


def flights_model(folder: Path) -> Path:
    workloads.flights_xgboost(6, 300).save_model(folder / "flights-d6.json")
    return folder / "flights-d6.json"


def write_flights(folder: Path, rows: int, files: int, by_time: bool = True) -> Path:
    """By time, each file has its own stretch of the year. A row mixes three flights."""
    table = workloads.flights().sort_values("time_hour")[["time_hour", *demo.FEATURES]]
    table = table if by_time else table.sample(frac=1, random_state=0)
    folder.mkdir()
    rng, size = np.random.default_rng(0), rows // files
    for at in range(files):
        drawn = rng.integers(at * len(table) // files, (at + 1) * len(table) // files, (3, size))
        thirds = [
            table.iloc[each, third::3].reset_index(drop=True) for third, each in enumerate(drawn)
        ]
        part = pd.concat(thirds, axis=1)[table.columns].assign(
            flight_id=np.arange(size) + at * size
        )
        part.to_parquet(folder / f"{at:06}.parquet", index=False)
    return folder


def explain(model: Path, data: Path, out: Path, *flags: str, package: Path = ROOT) -> pd.Series:
    """Seconds, the peak resident bytes of all processes and of one worker, and the manifest."""
    command = [sys.executable, "-m", "daskshap", "explain", model, data, "--out", out, *flags]
    started, total, worker = time.perf_counter(), 0, 0
    driver = psutil.Popen(command, stdout=subprocess.DEVNULL, cwd=package)  # -m looks there first
    while True:
        with suppress(psutil.Error):
            sizes = [each.memory_info().rss for each in [driver, *driver.children(recursive=True)]]
            total, worker = max(total, sum(sizes)), max([worker, *sizes[1:]])
        with suppress(psutil.TimeoutExpired):
            if driver.wait(0.25):
                raise SystemExit(f"the run into {out} failed")
            break
    seconds = time.perf_counter() - started
    manifest = json.loads((out / "manifest.json").read_text())
    return pd.Series({"seconds": seconds, "memory": total, "worker": worker, "manifest": manifest})
