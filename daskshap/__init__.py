"""Shapley values for every row of a large table."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daskshap.errors import DaskshapError, InputError, RunError

if TYPE_CHECKING:
    from daskshap.comparing.of_frame import compare
    from daskshap.explainers.attribution import Attribution
    from daskshap.explainers.explainer import Explainer
    from daskshap.frames.explain import explain
    from daskshap.frames.summarize import summarize
    from daskshap.job import Job
    from daskshap.pipeline.run import run
    from daskshap.results.stored import Results, open_results

__version__ = "0.1.0"

__all__ = [
    "Attribution",
    "DaskshapError",
    "Explainer",
    "InputError",
    "Job",
    "Results",
    "RunError",
    "compare",
    "explain",
    "open_results",
    "run",
    "summarize",
]

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "Attribution": "explainers.attribution",
    "Explainer": "explainers.explainer",
    "Job": "job",
    "Results": "results.stored",
    "compare": "comparing.of_frame",
    "explain": "frames.explain",
    "open_results": "results.stored",
    "run": "pipeline.run",
    "summarize": "frames.summarize",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("daskshap.plots")
    if name in _HOMES:
        return getattr(import_module(f"daskshap.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'daskshap' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "plots"]
