"""The record of what a set of values means and how it was checked."""

from __future__ import annotations

import platform
from contextlib import suppress
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

from daskshap.explainers.attributor import Attributor
from daskshap.reducers.summary import Summary

FORMAT_VERSION = 1


def describe(attributor: Attributor, summary: Summary) -> dict[str, Any]:
    model, layout, total = attributor.question.model, summary.layout, summary.total

    def per_feature(counts: Any) -> dict[str, int]:
        return {
            name: int(count)
            for name, count in zip(layout.features, counts[0], strict=True)
            if count
        }

    return {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "model": {"kind": model.kind, **model.notes},
        **attributor.facts(),
        "nodes": int(summary.worst["nodes"]) or None,
        "features": layout.players,
        "outputs": layout.outputs,
        "rows": summary.rows,
        "rows_without_time": summary.rows - int(total.distributions.count[0, -1])
        if layout.time
        else None,
        "nulls": per_feature(total.nulls(layout)),
        "unseen": per_feature(total.unseen),
        "max_additivity_error": summary.worst["additivity"],
        "max_library_difference": summary.worst["library"],
        "versions": _versions(model.library),
    }


def _versions(library: str) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("daskshap", library, "numba", "numpy", "pandas", "pyarrow", "dask"):
        with suppress(ImportError, AttributeError, ValueError):  # a function has no library
            versions[name] = import_module(name).__version__
    return versions
