"""The demo and the jobs in `jobs/`, as their comments say to run them."""

import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import daskshap
from tests import jobs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(jobs.ROOT / "jobs", folder / "jobs")
    done = jobs.command("demo", cwd=folder)
    assert done.returncode == 0, done.stderr
    assert "INJECTED FAULT" in done.stderr and "incidents are open: temp and" in done.stdout
    subprocess.run([sys.executable, "jobs/train_kernel_machine.py"], cwd=folder, check=True)
    return folder


def test_the_demo_explains_every_flight_and_finds_its_fault(checkout):
    results = daskshap.open_results(checkout / "daskshap-demo" / "results")
    ids = pd.read_parquet(f"{results.path}/values", columns=["flight_id"])["flight_id"]
    assert len(ids) == ids.nunique() == 327_346
    planted, missing_weather = results.incidents().query("pages and status == 'open'").itertuples()
    assert (planted.features, f"{planted.first_window:%Y-%m-%d}") == (["temp"], "2013-12-09")
    assert (missing_weather.signal, len(missing_weather.features)) == ("nulls", 6)
    assert results.incidents()["pages"].sum() <= 3


@pytest.mark.parametrize(
    ("name", "flags", "code", "method"),
    [
        ("nightly", [], 0, "treeshap"),
        ("monitoring", ["--fail-on-incident"], 3, "treeshap"),
        ("kernel_machine", [], 0, "quadrashap"),
        ("black_box", [], 0, "sampling"),
    ],
)
def test_an_example_job(checkout, name, flags, code, method):
    done = jobs.command("run", f"jobs/{name}.toml", *flags, cwd=checkout)
    assert done.returncode == code, done.stderr
    assert daskshap.open_results(checkout / "daskshap-demo" / name).manifest["method"] == method
    assert ("model calls" in done.stderr) == (name == "black_box")


def test_the_registry_example(checkout, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///daskshap-demo/mlflow.db")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    subprocess.run([sys.executable, "jobs/register_calibrated_model.py"], cwd=checkout, check=True)
    done = jobs.command("run", "jobs/registry.toml", cwd=checkout)
    assert done.returncode == 0, done.stderr
    results = daskshap.open_results(checkout / "daskshap-demo" / "registry")
    manifest, values = results.manifest, results.values().compute()
    assert (manifest["method"], manifest["unit"]) == ("treeshap", "probability")
    assert manifest["model"]["version"] == 1
    assert "The wind is unfavourable" in set(values["reason_1"])
    assert (values["reason_1_phi"].dropna() > 0).all() and "phi_carrier" not in values


def follow(checkout, name):
    """Run the commands in a job's opening comment. Returns the results after each run."""
    comment = (checkout / "jobs" / f"{name}.toml").read_text()
    for command in re.findall(r"^#   (.*)", comment, re.MULTILINE):
        program, *arguments = command.split()
        start = [sys.executable, *["-m", "daskshap"] * (program == "daskshap")]
        subprocess.run([*start, *arguments], cwd=checkout, check=True)
        if program == "daskshap":
            yield daskshap.open_results(checkout / "daskshap-demo" / name)


def test_the_retraining_example(checkout):
    first, second, backfilled = follow(checkout, "retraining")
    assert jobs.counts(second)[1] == first.manifest["rows"]
    starts = [x.manifest["models"][1]["first_window"][:10] for x in (second, backfilled)]
    assert starts == ["2013-09-02", "2013-08-26"]
    found = second.incidents().iloc[0]
    assert (found.feature, f"{found.first_window:%Y-%m-%d}") == ("temp", "2013-12-09")


def test_the_late_labels_example(checkout):
    before, after = follow(checkout, "late_labels")
    assert before.manifest["rows_unlabelled"] > after.manifest["rows_unlabelled"] > 0
    assert jobs.counts(after)[1] > jobs.counts(after)[0]
    assert not (before.drift().query("kind == 'break'")["window"] >= "2013-12-09").any()
    assert after.incidents()["feature"][0] == "temp"
