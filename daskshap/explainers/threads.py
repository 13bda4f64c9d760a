"""Share the batches of an in-memory call among threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import numpy as np

from daskshap.arrays import even_size, slices
from daskshap.explainers.explained import Explained, joined
from daskshap.explainers.method import Method
from daskshap.models.importers import LIBRARIES
from daskshap.models.rows import Rows

Result = TypeVar("Result")

_WORTH_A_THREAD = 5e6  # nanoseconds


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count(method: Method) -> int:
    """Someone else's function need not be safe to call from two threads."""
    model = method.game.model
    safe = model.library in (*LIBRARIES, "onnxruntime") or model.form is not None
    return method.game.options.threads or (cores() if safe else 1)


def explained_in_threads(method: Method, rows: Rows) -> Explained:
    """Each batch is copied into the whole as it ends, so that the values are held only once."""
    if len(rows) <= method.batch_rows:
        return joined(in_threads(method, lambda some: method.explain(rows[some]), len(rows)))
    blank = method.explain_nothing()
    values = np.empty((*blank.values.shape[:2], len(rows)), blank.values.dtype)

    def without_values(some: slice) -> Explained:
        explained = method.explain(rows[some])
        values[..., some] = explained.values
        return replace(explained, values=blank.values)

    return replace(joined(in_threads(method, without_values, len(rows))), values=values)


def in_threads(
    method: Method, work: Callable[[slice], Result], rows: int, most_rows: int = 0
) -> list[Result]:
    """The result of each batch of rows, in order. No rows are one empty batch."""
    threads = thread_count(method)
    share = max(-(-rows // threads), int(_WORTH_A_THREAD / method.cost))
    batches = slices(rows, even_size(rows, min(most_rows or method.batch_rows, share or 1))) or [
        slice(0)
    ]
    if len(batches) == 1 or threads == 1:
        return [work(batch) for batch in batches]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, batches))
