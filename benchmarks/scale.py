"""How time and memory grow with rows, files and file size, on two workers. Needs 12 GB."""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import jobs, workloads
from benchmarks.measure import print_table

Line = dict[str, str]


def line(name: str, run: pd.Series) -> Line:
    return {
        "Case": name,
        "Seconds": f"{run.seconds:.0f}",
        "All processes, MB": f"{run.memory / 1e6:,.0f}",
        "Largest worker, MB": f"{run.worker / 1e6:,.0f}" if run.worker else "",
    }


def rows(folder: Path) -> Iterator[Line]:
    model, runs = jobs.flights_model(folder), []
    for millions in (3, 30):
        data = jobs.write_flights(folder / f"data{millions}", millions * 10**6, 10 * millions)
        runs.append(
            jobs.explain(model, data, folder / f"out{millions}", *jobs.MONITORED, "--workers", "2")
        )
        yield line(f"{millions} million rows", runs[-1])
    growth = {key: runs[1][key] / runs[0][key] for key in ("seconds", "memory")}
    yield {
        "Case": "growth",
        "Seconds": f"{growth['seconds']:.1f}×",
        "All processes, MB": f"{growth['memory']:.2f}×",
    }
    for name in ("values", "_state"):
        files = (each for each in (folder / "out30" / name).rglob("*") if each.is_file())
        print(f"{name}: {sum(each.stat().st_size for each in files) / 30e6:.0f} bytes a row.")


def small_files(folder: Path) -> Iterator[Line]:
    model, data = jobs.flights_model(folder), jobs.write_flights(folder / "data", 10**6, 10_000)
    arguments = (model, data, folder / "out", *jobs.MONITORED, "--workers", "2")
    yield line("10,000 files of 100 rows", jobs.explain(*arguments))
    shutil.copy(data / "009999.parquet", data / "new.parquet")
    yield line("one more such file", jobs.explain(*arguments))


def large_file(folder: Path) -> Iterator[Line]:
    workloads.wide_xgboost().save_model(folder / "wide.json")
    rng, names = np.random.default_rng(0), list(workloads.wide()[0])
    with pq.ParquetWriter(
        folder / "data.parquet", pa.schema(dict.fromkeys(names, pa.float64())), use_dictionary=False
    ) as writer:
        for _ in range(25):
            writer.write_table(pa.table(list(rng.normal(size=(100, 250_000))), names))
    run = jobs.explain(
        folder / "wide.json",
        folder / "data.parquet",
        folder / "out",
        "--workers",
        "2",
        "--precision",
        "float32",
    )
    yield line(
        f"one {(folder / 'data.parquet').stat().st_size / 1e9:.1f} GB file (wide-d8, float32)", run
    )


CASES = {"rows": rows, "small-files": small_files, "large-file": large_file}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {list(CASES)}")
    for case in parser.parse_args().cases or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            print_table(list(CASES[case](Path(scratch))))


if __name__ == "__main__":
    main()
