"""A job whose model dies or waits on Spark's workers, as files in its folder say."""

import os

import daskshap
from tests import jobs

_MODEL = """
import os
import socket
import time
from pathlib import Path

FOLDER = Path({folder!r})


def predict(rows):
    from pyspark import TaskContext

    if TaskContext.get() and len(rows) > {background}:  # loading the model predicts those too
        (FOLDER / f"on-{{socket.gethostname()}}").touch()
        if (FOLDER / "die").exists():
            os._exit(9)
        if (FOLDER / "die-once").exists():
            (FOLDER / "die-once").unlink()
            os._exit(9)
        while (FOLDER / "hold").exists():
            time.sleep(0.05)
    return rows["wind"].fillna(0) * rows["hour"] + rows["noise"]
"""
_SETTINGS = {
    "model__path": None,
    "model__callable": "steered:predict",
    "data__features": ["wind", "hour", "noise"],
    "explainer__background": "background.parquet",
    "explainer__method": "exact",
    "cluster__engine": "spark",
}


def write(folder, rows=600, **changes):
    """With 3,000 rows it has several shards."""
    frame = jobs.rows(rows, days=2)
    jobs.write_days(folder / "data", frame)
    frame[: rows // 2].to_parquet(folder / "background.parquet")
    (folder / "steered.py").write_text(_MODEL.format(folder=str(folder), background=rows // 2))
    return jobs.job_file(folder, **_SETTINGS | changes)


def hosts_at_work(folder):
    return {file.name.removeprefix("on-") for file in folder.glob("on-*")}


def assert_equals_serial(folder):
    settings = ["--set=cluster.engine=serial", "--set=output.path=serial"]
    done = jobs.command("run", folder / "job.toml", *settings)
    assert done.returncode == 0, done.stderr
    found = daskshap.open_results(folder / "out")
    assert found.manifest["last_run"]["engine"] == "spark"
    jobs.assert_same(found, daskshap.open_results(folder / "serial"))


def assert_failed(code, output, said):
    assert code == 1, output
    last = output.splitlines()[-1]
    assert last.startswith("Error: ") and said in last, output
    assert "Traceback" not in output and "\tat " not in output, output


def fresh_environment():
    """Without what a Spark session in this process has set."""
    return {key: value for key, value in os.environ.items() if "SPARK" not in key}
