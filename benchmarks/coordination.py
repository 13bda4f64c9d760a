"""What the driver and the scheduler spend on each file and task, with a model that costs nothing.

Workers far outnumber the cores, so the figures are processor time, which does not count waiting.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from distributed import Client

from benchmarks import jobs, workloads
from benchmarks.measure import print_table

WORKER_BYTES = 350e6
SPARE_BYTES = 4e9  # for the driver and the scheduler
ROWS = 100  # in a file
DISTINCT = 1000  # files; the rest are links to these
# Idle workers' own timers would take both cores of a small machine.
CALM = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "5s",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "5s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "5s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__GIL__ENABLED": "False",
}


@contextmanager
def cluster(workers: int) -> Iterator[tuple[Client, psutil.Process]]:
    """A client, and the process of its scheduler, which has Dask's default settings."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(*arguments: str, **settings: str) -> psutil.Process:
            local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = psutil.Popen(command, env=os.environ | settings, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", f"--port={port}")
        client = stack.enter_context(Client(address))
        for _ in range(workers):
            start("worker", address, "--nthreads=1", "--no-nanny", "--memory-limit=0", **CALM)
        client.wait_for_workers(workers)
        yield client, scheduler


def write_files(folder: Path, count: int) -> Path:
    data = jobs.write_flights(folder / "data", DISTINCT * ROWS, DISTINCT)
    for at in range(DISTINCT, count):
        os.link(data / f"{at % DISTINCT:06}.parquet", data / f"{at:06}.parquet")
    return data


def measured(command: list[str], client: Client, scheduler: psutil.Process) -> dict[str, float]:
    def tasks() -> int:
        return int(client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks))

    before, tasks_before = sum(scheduler.cpu_times()[:2]), tasks()
    driver, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while driver.status() != psutil.STATUS_ZOMBIE:  # which still has its times
        peak = max(peak, driver.memory_info().rss)
        time.sleep(0.05)
    seconds = sum(driver.cpu_times()[:2])
    if driver.wait():
        raise SystemExit("the run failed")
    return {
        "driver": seconds,
        "memory": peak,
        "scheduler": sum(scheduler.cpu_times()[:2]) - before,
        "tasks": tasks() - tasks_before,
    }


def nights(
    folder: Path, count: int, client: Client, scheduler: psutil.Process
) -> Iterator[dict[str, str]]:
    data, model = write_files(folder, count), folder / "stump.json"
    workloads.flights_xgboost(1, 1).save_model(model)
    command = [sys.executable, "-m", "daskshap", "explain", model, data, "--out", folder / "out"]
    command += [*jobs.MONITORED, "--address", client.scheduler.address]
    for night in ("all new", "one new"):
        used = measured(command, client, scheduler)
        yield {
            "Files": f"{count:,}, {night}",
            "Driver, seconds": f"{used['driver']:.1f}",
            "Driver, MB": f"{used['memory'] / 1e6:,.0f}",
            "Tasks": f"{used['tasks']:,}",
            "Scheduler, seconds": f"{used['scheduler']:.1f}",
        }
        os.link(data / "000000.parquet", data / f"{night}.parquet")


def empty_tasks(count: int, client: Client, scheduler: psutil.Process) -> dict[str, str]:
    script = (
        "from daskshap.engines.choice import open_engine\n"
        "from daskshap.config.sections import ClusterSection\n"
        f"engine = open_engine(ClusterSection(address='{client.scheduler.address}'), None)\n"
        f"engine.gather(abs, range({count}))\n"
        "engine.close()"
    )
    used = measured([sys.executable, "-c", script], client, scheduler)
    return {
        "Empty tasks": f"{count:,}",
        "Driver, ms each": f"{1e3 * used['driver'] / count:.2f}",
        "Scheduler, ms each": f"{1e3 * used['scheduler'] / count:.2f}",
    }


def main() -> None:
    fitting = int((psutil.virtual_memory().available - SPARE_BYTES) / WORKER_BYTES)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=fitting)
    parser.add_argument("--files", type=int, nargs="*", default=[1000, 10_000, 100_000])
    parser.add_argument("--tasks", type=int, nargs="*", default=[10_000, 100_000])
    given = parser.parse_args()
    print(f"{given.workers} workers")
    with cluster(given.workers) as on:
        for count in given.files:
            with tempfile.TemporaryDirectory() as scratch:
                print_table(list(nights(Path(scratch), count, *on)))
        print_table([empty_tasks(count, *on) for count in given.tasks])


if __name__ == "__main__":
    main()
