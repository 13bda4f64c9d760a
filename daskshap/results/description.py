"""The record of what a set of values means and how it was checked."""

import platform
import sys
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from daskshap.explainers.description import describe_method
from daskshap.explainers.method import Method
from daskshap.explainers.sentinels import warn_of_sentinels
from daskshap.reducers.sample import Sample
from daskshap.reducers.standard_errors import StandardErrors
from daskshap.reducers.summary import Summary
from daskshap.reducers.worst import Worst
from daskshap.store.migrations import FORMAT_VERSION


def describe(method: Method, summary: Summary, own: Summary | None = None) -> dict[str, Any]:
    """`own` is the part of the summary that the method explained, if others did the rest."""
    layout, total = summary.layout, summary.total
    additivity, difference, nodes = summary[Worst].maxima.tolist()
    with_time = int(total.distributions.count[0, -1])

    own = summary if own is None else own
    if own.layout.features == method.game.model.schema.names:
        warn_of_sentinels(method.game.model, own[Sample].inputs.T)  # no one sees a worker's

    def per_feature(counts: Any) -> dict[str, int]:
        pairs = zip(layout.features, counts[0], strict=True)
        return {name: int(count) for name, count in pairs if count}

    return {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **describe_method(method),
        "nodes": int(nodes) or None,
        "features": layout.players,
        "outputs": layout.outputs,
        "rows": summary.rows,
        "rows_without_time": summary.rows - with_time if layout.time else None,
        "nulls": per_feature(total.nulls(layout)),
        "unseen": per_feature(total.unseen),
        "max_additivity_error": additivity,
        "max_library_difference": difference,
        "typical_stderr": summary[StandardErrors].typical,
        "versions": _versions(method.game.model.library),
    }


def _versions(library: str) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("daskshap", library, "numba", "numpy", "pandas", "pyarrow", "dask"):
        with suppress(ImportError, ValueError):  # a function has no library
            loaded = getattr(sys.modules.get(name), "__version__", None)
            versions[name] = loaded or metadata.version(name)  # far quicker than an import
    return versions
