"""Shapley values for every row of a large table.

All examples in the docstrings start from these lines. The model is a formula, so that you can check
the values by hand. On the last two of ten days, the homes' ages arrive in months by mistake.

>>> from pathlib import Path
>>> import numpy as np
>>> import pandas as pd
>>> import daskshap
>>> def price(homes):
...     return 100 + 20 * homes["rooms"] - homes["age"]
>>> ids = np.arange(1000)
>>> homes = pd.DataFrame({"id": ids, "rooms": 2 + ids % 5, "age": ids // 5 % 20 + 0.5})
>>> homes["city"] = np.where(ids % 100 < 50, "Oslo", "Rome")
>>> homes["day"] = pd.Timestamp("2026-03-01") + pd.to_timedelta(ids // 100, unit="D")
>>> homes["sold_for"] = price(homes) + np.resize([-2, 2, 2], 1000)
>>> homes.loc[800:, "age"] *= 12
>>> background = homes[["rooms", "age"]][:100]
>>> explainer = daskshap.Explainer(price, background, method="exact")
>>> attribution = explainer(homes[:3])
>>> homes.to_parquet("homes.parquet")
>>> background.to_parquet("background.parquet")
>>> job = daskshap.Job(
...     model=price,
...     data={"path": "homes.parquet", "keep": ["id"], "time": "day", "label": "sold_for"},
...     explainer={"method": "exact", "background": "background.parquet"},
...     reduce={"by": ["city"], "interactions": True},
...     drift={"reference": {"start": "2026-03-01", "end": "2026-03-08"}},
...     output={"path": "results"},
... )
>>> results = daskshap.run(job)
>>> def lower_price(homes):
...     return 100 + 15 * homes["rooms"] - homes["age"]
>>> cheaper = daskshap.Explainer(lower_price, background, method="exact")
>>> comparison = daskshap.compare(homes, explainer, cheaper, by="city", keep="id", label="sold_for")
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daskshap.errors import DaskshapError, InputError, RunError

if TYPE_CHECKING:
    from daskshap.comparing.of_frame import compare
    from daskshap.config.job import Job
    from daskshap.explainer import Explainer
    from daskshap.explainers.attribution import Attribution
    from daskshap.frames.explain import explain
    from daskshap.frames.summarize import summarize
    from daskshap.results.stored import Results, open_results
    from daskshap.runs.night import run

__version__ = "0.2.0"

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
    "Explainer": "explainer",
    "Job": "config.job",
    "Results": "results.stored",
    "compare": "comparing.of_frame",
    "explain": "frames.explain",
    "open_results": "results.stored",
    "run": "runs.night",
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
