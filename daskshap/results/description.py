"""The record of what a set of values means and how it was checked."""

import platform
import sys
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from daskshap.errors import InputError
from daskshap.explainers.description import describe_checks, describe_method
from daskshap.reducers.standard_errors import StandardErrors
from daskshap.reducers.summary import Summary
from daskshap.reducers.worst import Worst
from daskshap.store.migrations import FORMAT_VERSION
from daskshap.task import Task
from daskshap.times import NO_TIME


def describe(task: Task, summary: Summary) -> dict[str, Any]:
    method, layout, total = task.method, summary.layout, summary.total
    if summary.rows and not total.effective_rows[0] > 0:
        raise InputError(
            f"the weight {layout.weight!r} is 0 in every row, so no row counts. Correct the "
            "column, or leave the weight out."
        )
    additivity, difference, nodes = summary[Worst].maxima.tolist()
    findings = summary[Worst].findings | task.checker.verdict.findings | method.game.tried

    def per_feature(counts: Any) -> dict[str, int]:
        pairs = zip(layout.features, total.in_rows(counts)[0], strict=True)
        return {name: int(count) for name, count in pairs if count}

    return {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **describe_method(method),
        "nodes": int(nodes) or None,
        "features": layout.players,
        "outputs": layout.outputs,
        "rows": summary.rows,
        "rows_without_time": summary.rows_by_window().get(NO_TIME, 0) if layout.time else None,
        "label": layout.label,
        "weight": layout.weight,
        "weight_unit": layout.weight_unit if layout.weight else None,
        "bins": {name: layout.bins.get(name, []) for name in layout.segment_columns},
        "nulls": per_feature(total.nulls(layout)),
        "unseen": per_feature(total.unseen),
        "max_additivity_error": additivity,
        "max_library_difference": difference,
        "checks": describe_checks(method.game.model, findings),
        "typical_stderr": summary[StandardErrors].typical,
        "versions": _versions(method.game.model.library),
    }


def time_of(manifest: dict[str, Any]) -> int:
    """In microseconds."""
    return int(datetime.fromisoformat(manifest["created"]).timestamp()) * 10**6


def _versions(library: str) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("daskshap", library, "numba", "numpy", "pandas", "pyarrow", "dask"):
        with suppress(ImportError, ValueError):  # a function has no library
            loaded = getattr(sys.modules.get(name), "__version__", None)
            versions[name] = loaded or metadata.version(name)  # far quicker than an import
    return versions
