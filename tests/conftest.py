import gc
import os
import shutil
import sys
import warnings

import pytest
from hypothesis import HealthCheck, settings

from daskshap import cli
from tests import hosts, jobs
from tests.report.browsing import drawn

# Tests run side by side, and a library's idle threads would spin on the other tests' cores.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"browser", "java", "network", "scheduler", "slurm"} & set(item.fixturenames):
            item.add_marker("slow")
    gc.freeze()  # or each collection goes through all that the libraries made at import


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI installs everything, so there a test that lacks a tool has failed."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def table(tmp_path):
    """Six days of rows, partitioned by day in `tmp_path/data`."""
    frame = jobs.rows()
    jobs.write_days(tmp_path / "data", frame)
    return frame


@pytest.fixture
def no_page(monkeypatch):
    """It is half the work of a small run, so tests of many runs do without it."""
    monkeypatch.setattr("daskshap.runs.committing.page", lambda _: "")


@pytest.fixture
def call(tmp_path, monkeypatch, capfd):
    """The real entry point, in this process: its exit code, output and log."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    monkeypatch.setattr(cli.log, "propagate", True)  # restored afterwards, like the next
    monkeypatch.setattr("warnings.showwarning", warnings.showwarning)

    def called(*arguments):
        monkeypatch.setattr(sys, "argv", ["daskshap", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code or 0, *capfd.readouterr()

    return called


@pytest.fixture(scope="session")
def scheduler():
    """The address of a real scheduler, with two separate workers."""
    port, dask = jobs.free_port(), (sys.executable, "-m", "dask")
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
    )
    worker, paths = (
        (*dask, "worker", address, "--nthreads", "1", *local),
        {"PYTHONPATH": str(jobs.ROOT)},
    )
    with (
        jobs.serving(*dask, "scheduler", "--port", port, *local),
        jobs.serving(*worker, env=paths),
        jobs.serving(*worker, env=paths),
    ):
        jobs.wait_for(lambda: jobs.listens(port))
        yield address


@pytest.fixture
def network():
    """Hosts in namespaces of their own."""
    with hosts.network() as made:
        yield made


@pytest.fixture(scope="session")
def java():
    pytest.importorskip("pyspark", reason="Spark needs the extra `spark`")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java 17")


@pytest.fixture(scope="session")
def spark(java):
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("the report's tests need Chromium")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser):
    page, faults = browser.new_page(), []
    page.set_default_timeout(120_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda x: x.is_navigation_request() or faults.append(x.url))

    def open_page(path, width=390):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(f"file://{path}")
        return drawn(page)

    yield open_page
    page.close()
    assert faults == []
