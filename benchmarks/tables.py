"""What a run fetches from S3, and the time of Delta and Iceberg against the same Parquet files."""

import logging
import shutil
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog import load_catalog

import daskshap
from benchmarks import jobs
from benchmarks.measure import print_table, timed
from daskshap import demo
from daskshap.config.sections import Dialect
from daskshap.tables.formats import open_reader
from daskshap.tables.listing import list_table
from daskshap.tables.reader import Need
from tests.tables import stores

NEEDED = ["flight_id", "time_hour", *demo.FEATURES]


def write(folder: Path, rows: int, files: int) -> list[Path]:
    """In UTC, as both formats require, and with a wide column that no job needs."""
    paths = sorted(jobs.write_flights(folder, rows, files).iterdir())
    for path in paths:
        table = pq.read_table(path).replace_schema_metadata()
        table = table.set_column(0, "time_hour", table[0].cast(pa.timestamp("us", "UTC")))
        notes = table["flight_id"].cast("string")
        pq.write_table(table.append_column("note", notes), path, row_group_size=rows)
    return paths


def needed_bytes(path: Path) -> int:
    metadata = pq.read_metadata(path)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(at) for group in groups for at in range(group.num_columns))
    return sum(each.total_compressed_size for each in chunks if each.path_in_schema in NEEDED)


def requests():
    table = []
    with TemporaryDirectory() as scratch, stores.emulated("s3") as store:
        model = jobs.flights_model(Path(scratch))
        for rows, files in ((4_000_000, 2), (1_000_000, 20), (1_000_000, 200)):
            paths, bucket = write(Path(scratch, str(files)), rows, files), f"bucket{files}"
            store.fs.mkdir(bucket)
            store.fs.put(list(map(str, paths)), f"{bucket}/data/")
            job = daskshap.Job(
                model=model,
                data={"path": f"s3://{bucket}/data", "keep": "flight_id", "time": "time_hour"},
                reduce={"window": "week", "by": "origin"},
                output={"path": f"s3://{bucket}/out"},
            )
            store.requests.clear()
            daskshap.run(job)
            fetched, needed = store.fetched(f"{bucket}/data/"), sum(map(needed_bytes, paths))
            first = len(store.requests)
            daskshap.run(job)
            table.append(
                {
                    "Table": f"{rows:,} rows in {files} files",
                    "MB needed": f"{needed / 1e6:.0f}",
                    "Fetched / needed": f"{fetched / needed:.2f}",
                    "Requests": first,
                    "Requests with nothing new": len(store.requests) - first,
                }
            )
    print_table(table)


def read(path: Path) -> None:
    needs = dict.fromkeys(NEEDED, Need("any", "the column"))
    for file in list_table(str(path)).files:
        with open_reader(file, Dialect()) as reader:
            reader.learn(needs)
            sum(map(len, reader.batches(needs)))


def formats():
    with TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, name) for name in ("Parquet", "Delta", "Iceberg")}
        paths, model = write(folders["Parquet"], 2_000_000, 20), jobs.flights_model(Path(scratch))
        deltalake.convert_to_deltalake(shutil.copytree(folders["Parquet"], folders["Delta"]))
        catalog = load_catalog("scratch", uri=f"sqlite:///{scratch}/catalog.db")
        catalog.create_namespace("all")
        iceberg = catalog.create_table(
            "all.rows", pq.read_schema(paths[0]), str(folders["Iceberg"])
        )
        iceberg.add_files(list(map(str, paths)))
        reads, runs = ({name: [] for name in folders} for _ in range(2))
        for turn in range(2):  # in turns, so that a busy spell hits all alike
            for name, folder in folders.items():
                reads[name].append(timed(partial(read, folder), 3)[0])
                out = Path(scratch, f"out {name} {turn}")
                runs[name].append(jobs.explain(model, folder, out, *jobs.MONITORED).seconds)
    measures = {"Listing and reading / Parquet": reads, "Whole job / Parquet": runs}
    print_table(
        [
            {"Format": name}
            | {title: f"{min(x[name]) / min(x['Parquet']):.2f}" for title, x in measures.items()}
            for name in ("Delta", "Iceberg")
        ]
    )


if __name__ == "__main__":
    logging.getLogger("daskshap").setLevel(logging.WARNING)
    for section in (requests, formats):
        if section.__name__ in sys.argv or len(sys.argv) == 1:
            section()
