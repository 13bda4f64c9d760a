"""One MLflow run for an output folder, with a step for each window."""

import io
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Any
from unittest import mock

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Metric

from daskshap.exports import series
from daskshap.report.plot_data import PlotData
from daskshap.storage import Folder
from daskshap.store.names import REPORT, digest

_FOLDER_TAG = "daskshap.folder_hash"
_BATCH = 1000  # MLflow's limit
_SECONDS = {"hour": 3600, "day": 86_400, "week": 7 * 86_400}
# By default it tries a server that is down for minutes. The next run will try again anyway.
_PATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2"}


def export(experiment: str, folder: Folder, data: PlotData) -> None:
    """The store itself says what it has, so that no failure or kill logs anything twice."""
    with mock.patch.dict(os.environ, _PATIENCE | dict(os.environ)), redirect_stdout(io.StringIO()):
        client = MlflowClient()
        run = _run(client, experiment, folder, data)
        due = [
            each for key, points in _points(data).items() for each in _due(client, run, key, points)
        ]
        for start in range(0, len(due), _BATCH):
            client.log_batch(run.info.run_id, due[start : start + _BATCH])
        client.log_text(run.info.run_id, folder.read(REPORT).decode(), REPORT)
        client.set_terminated(run.info.run_id)


def _run(client: MlflowClient, experiment: str, folder: Folder, data: PlotData) -> Any:
    found = client.get_experiment_by_name(experiment)
    number = found.experiment_id if found else client.create_experiment(experiment)
    key = digest(folder.url, data.layout.window)  # other windows have other steps
    tags = {_FOLDER_TAG: key, "daskshap.folder": folder.url, "daskshap.unit": data.unit}
    runs = client.search_runs([number], f"tags.`{_FOLDER_TAG}` = '{key}'", max_results=1)
    return runs[0] if runs else client.create_run(number, tags=tags, run_name=data.name)


def _points(data: PlotData) -> dict[str, list[Metric]]:
    points, several = defaultdict(list), len(data.layout.outputs) > 1

    def add(lines: pd.DataFrame, column: str, *path: Any) -> None:
        """Each step of the path is a word, or a column of the lines."""
        names = [[x] * len(lines) if isinstance(x, str) else x for x in path]
        for window, value, *parts in zip(lines["window"], lines[column], *names, strict=True):
            if math.isfinite(value):
                key = "/".join(_safe(part) for part in parts if part)
                points[key].append(Metric(key, float(value), *_when(window, data)))

    lines = series.metrics(data)
    whose = lines["output_name"] if several else ""
    add(lines, "value", lines["metric"], whose)
    add(lines, "estimate", "estimate", lines["metric"], whose)
    lines = series.importances(data)
    add(lines, "mean_abs", "importance", lines["feature"], lines["output_name"] if several else "")
    add(series.rows(data), "rows", "rows")
    return points


def _when(window: pd.Timestamp, data: PlotData) -> tuple[int, int]:
    """Milliseconds, and a step that counts windows from 1970: it stays if earlier rows come."""
    if pd.isna(window):
        return 0, 0
    length = data.layout.window or "day"
    milliseconds = max(0, int(window.timestamp() * 1000))
    if length not in _SECONDS:
        return milliseconds, 12 * (window.year - 1970) + window.month - 1
    local = window if length == "hour" else window.tz_localize(None)  # whose days are all as long
    return milliseconds, int(local.timestamp() // _SECONDS[length])


def _due(client: MlflowClient, run: Any, key: str, points: list[Metric]) -> Iterator[Metric]:
    """A number that late rows or labels have changed follows the old one at its step."""
    history = client.get_metric_history(run.info.run_id, key) if key in run.data.metrics else []
    logged = {each.step: each for each in sorted(history, key=lambda each: each.timestamp)}
    for point in points:
        if (old := logged.get(point.step)) is None:
            yield point
        elif not math.isclose(old.value, point.value, rel_tol=1e-9, abs_tol=1e-12):
            yield Metric(key, point.value, old.timestamp + 1, point.step)


def _safe(text: str) -> str:
    """A metric's name is also a path, and takes few characters."""
    safe = re.sub(r"[^\w\- ]", "_", text)[:80]
    return safe if safe == text else f"{safe}-{digest(text)[:6]}"
