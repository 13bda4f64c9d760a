"""Joining ten million labels, against pandas."""

import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import distributed
import numpy as np
import pandas as pd
import xgboost

import daskshap
from benchmarks.measure import print_table

LABELS = 10_000_000
MEASURED = """
import sys, time
import daskshap, pandas as pd
import daskshap.runs.explaining  # all that a worker has loaded
from daskshap.config.sections import Dialect
from daskshap.tables.labels import LabelTable
from daskshap.tables.listing import list_table
import pyarrow.parquet as pq, pyarrow as pa, xgboost

who, rows, labels = sys.argv[1:]
started = time.process_time()
if who == "pandas":
    joined = pd.read_parquet(rows).merge(pd.read_parquet(labels), "left", validate="m:1")
    total = joined["label"].sum()
else:
    files = list_table(labels).files
    table = LabelTable(files, ["id"], "label", Dialect(), lambda x: x.to_numpy(), "number")
    table.check_keys()
    total = table.targets_of(map(pa.table, pq.ParquetFile(rows).iter_batches())).sum()
peak = next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]
print(time.process_time() - started, int(peak) / 1024, total)
"""


def joins(folder: Path) -> Iterator[dict[str, str]]:
    random = np.random.default_rng(0)
    for kind in ("integers", "36 characters"):
        ids = pd.Series(random.permutation(LABELS) * 922_337_203_685)
        ids = ids if kind == "integers" else ids.astype("str").str.pad(36, fillchar="f")
        pd.DataFrame({"id": ids}).to_parquet(folder / "rows.parquet")
        labels = pd.DataFrame({"id": ids, "label": random.integers(2, size=LABELS) * 1.0})
        labels.sample(frac=1, random_state=0).to_parquet(folder / "labels.parquet", index=False)
        found = []
        for who in ("ours", "pandas"):
            files = (folder / "rows.parquet", folder / "labels.parquet")
            printed = subprocess.check_output([sys.executable, "-c", MEASURED, who, *files])
            found.append(list(map(float, printed.split())))
        (seconds, memory, total), (peer_seconds, peer_memory, peer_total) = found
        assert total == peer_total
        yield {
            "Key": kind,
            "CPU seconds": f"{seconds:.0f}",
            "× pandas": f"{seconds / peer_seconds:.2f}",
            "Peak MB": f"{memory:,.0f}",
            "× pandas'": f"{memory / peer_memory:.2f}",
        }


def on_a_small_worker(folder: Path) -> dict[str, str]:
    """A whole job on the last tables of `joins`, which a worker's death would fail."""
    rows = pd.read_parquet(folder / "rows.parquet").assign(x=np.arange(LABELS) % 100 / 100)
    rows.to_parquet(folder / "rows.parquet")
    rows[:10].to_parquet(folder / "background.parquet")
    matrix = xgboost.DMatrix(rows[["x"]][:100], rows["x"][:100])
    job = daskshap.Job(
        model=xgboost.train({"max_depth": 2}, matrix, 3),
        data={"path": folder / "rows.parquet"},
        labels={"path": folder / "labels.parquet", "key": "id", "column": "label"},
        explainer={"scale": "loss", "background": folder / "background.parquet"},
        output={"path": folder / "out"},
    )
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(
        n_workers=1, threads_per_worker=1, memory_limit="1GB", **local
    ) as client:
        [worker] = client.run(os.getpid).values()
        explained = daskshap.run(job, client).manifest["rows"]
        status = Path(f"/proc/{worker}/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    return {"Rows explained": f"{explained:,}", "The worker's peak MB": f"{peak:,.0f}"}


def main() -> None:
    logging.getLogger("daskshap").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        print_table(list(joins(Path(scratch))))
        print_table([on_a_small_worker(Path(scratch))])


if __name__ == "__main__":
    main()
