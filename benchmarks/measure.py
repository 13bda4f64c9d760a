"""Timing and printing that the benchmarks share."""

import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least seconds that the work took, and its result."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def relative_error(found: Any, expected: Any) -> float:
    return float(np.abs(found - expected).max() / np.abs(expected).max())


def version(module: str) -> str:
    return f"{module} {import_module(module).__version__}"


def print_table(table: pd.DataFrame | list[dict]) -> None:
    """As Markdown, ready for the docs."""
    table = pd.DataFrame(table).fillna("")
    for cells in (table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)):
        print(f"| {' | '.join(map(str, cells))} |")
    print(flush=True)
