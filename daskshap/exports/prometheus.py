"""The state after a run, as a file for the node exporter or at a Pushgateway."""

import os
from itertools import product
from typing import Any, get_args

import pandas as pd
import prometheus_client
from prometheus_client import CollectorRegistry, Gauge, exposition

from daskshap.config.monitoring import Kind
from daskshap.exports import series
from daskshap.report.plot_data import PlotData
from daskshap.storage import Folder, write_page
from daskshap.store.names import digest

_MOST_INCIDENTS = 20
_LOGIN = ("DASKSHAP_PUSHGATEWAY_USER", "DASKSHAP_PUSHGATEWAY_PASSWORD")


def export(target: str, folder: Folder, data: PlotData) -> None:
    # Many jobs are called "results", and a sound one must not replace a broken one.
    job = {"name": data.name, "folder_hash": digest(folder.url)[:8]}
    registry = _registry(job, data)
    if target.startswith(("http://", "https://")):
        prometheus_client.push_to_gateway(target, "daskshap", registry, job, handler=_send)
    elif "://" in target:
        write_page(target, prometheus_client.generate_latest(registry).decode())
    else:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        prometheus_client.write_to_textfile(target, registry)


def _registry(job: dict[str, str], data: PlotData) -> CollectorRegistry:
    registry, manifest = CollectorRegistry(), data.manifest

    def gauge(name: str, meaning: str, values: dict[Any, Any], *labels: str) -> None:
        """`values` are by a tuple of their labels. Those that are unknown are left out."""
        own = Gauge(f"daskshap_{name}", meaning, [*job, *labels], registry=registry)
        for key, value in values.items():
            if not pd.isna(value):
                own.labels(*job.values(), *key).set(value)

    gauge("rows", "Rows in the results.", {(): manifest["rows"]})
    gauge(
        "rows_explained",
        "Rows that the last run explained.",
        {(): manifest["last_run"]["rows_explained"]},
    )
    finished = pd.Timestamp(manifest["created"]).timestamp()
    gauge("last_success_timestamp_seconds", "When the last good run ended.", {(): finished})
    newest = data.newest_row and data.newest_row.timestamp()
    gauge("newest_row_timestamp_seconds", "The time of the newest row.", {(): newest})

    opened = [each for each in data.incidents if each.status == "open"]
    counts = dict.fromkeys(product(get_args(Kind), ("true", "false")), 0)
    for each in opened:
        counts[each.kind, str(each.pages).lower()] += 1
    gauge("open_incidents", "Incidents that are open.", counts, "kind", "pages")
    shown = {
        (x.id, x.kind, x.subject, x.severity, str(x.pages).lower()): 1
        for x in opened[:_MOST_INCIDENTS]
    }
    labels = ("id", "kind", "subject", "severity", "pages")
    gauge("incident", "One for each of the most serious open incidents.", shown, *labels)

    latest = series.rows(data).iloc[-1]
    start = None if pd.isna(latest["window"]) else latest["window"].timestamp()
    gauge("window_timestamp_seconds", "The start of the latest window.", {(): start})
    gauge("window_rows", "Rows in the latest window.", {(): latest["rows"]})
    lines = series.importances(data)
    sizes = _latest(
        lines if start is None else lines[lines["window"] == latest["window"]],
        "mean_abs",
        "feature",
    )
    gauge("importance", "Mean |attribution| in the latest window.", sizes, "feature", "output")
    lines = series.metrics(data)
    meaning = "A metric, in the latest window that has it."
    gauge("metric", meaning, _latest(lines, "value", "metric"), "metric", "output")
    meaning = "The same, estimated without labels."
    gauge("metric_estimate", meaning, _latest(lines, "estimate", "metric"), "metric", "output")
    return registry


def _latest(lines: pd.DataFrame, column: str, key: str) -> dict[Any, Any]:
    return dict(lines.groupby([key, "output_name"])[column].last().items())


def _send(url: str, method: str, timeout: Any, headers: Any, data: bytes) -> Any:
    user, password = map(os.environ.get, _LOGIN)
    return exposition.basic_auth_handler(url, method, timeout, headers, data, user, password)
