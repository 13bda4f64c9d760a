"""Whether the cost model picks the faster tree kernel, over many shapes of model and batch."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import nnls

import daskshap
from benchmarks import workloads
from benchmarks.measure import print_table, timed
from daskshap.kernels.trees.routing import padded, route

# Depth, features and classes.
SHAPES = [(3, 10, 1), (4, 100, 1), (5, 20, 3), (6, 10, 1), (6, 50, 1), (6, 500, 1), (7, 30, 3)]
SHAPES += [(8, 10, 1), (8, 200, 1), (10, 20, 1), (12, 10, 1), (12, 100, 1)]
GAMES = {
    "float64": {},
    "float32": {"precision": "float32"},
    "interactions": {},
    "background": {"background": 1000},
}
ROWS = (300, 1024, 4096, 32768)
MOST_SECONDS = 3  # by its own estimate; a kernel beyond that is timed only if it was picked


def cases(game: str) -> Iterator[tuple[Any, list[Any], Any, int, Any]]:
    for shape in SHAPES:
        model, table = workloads.synthetic_xgboost(*shape), workloads.synthetic(shape[1])[0]
        options = GAMES[game] | ({"background": table[-1000:]} if game == "background" else {})
        method = daskshap.Explainer(model, **options)._method
        slot = method._pairs[1][0][0] if game == "interactions" else None
        most = method.batch_rows if slot is None else method.pair_rows()
        for rows in sorted({min(each, most) for each in ROWS}):
            yield shape, method, table.T, rows, slot


def nanoseconds(kernel: Any, columns: np.ndarray, rows: int, slot: Any) -> float:
    rows = min(rows, kernel.rows_at_once)
    answers = route(kernel.ensemble.questions, padded(columns[:, :rows]))
    return timed(partial(kernel.sums, answers, rows, slot), 3)[0] / rows * 1e9


def measure(game: str, samples: dict[str, list]) -> dict[str, str]:
    losses = []
    for shape, method, columns, rows, slot in cases(game):
        kernels, times = method.reference[0], {}
        picked = method._fastest(kernels, rows, slot)
        for kernel in (each for each in kernels if getattr(each, "possible", True)):
            if (
                kernel is picked
                or not MOST_SECONDS < kernel.nanoseconds(rows, slot) * rows / 1e9 < np.inf
            ):
                times[kernel] = nanoseconds(kernel, columns, rows, slot)
                name = f"{type(kernel).__name__}, {kernel.dtype}"
                samples[name].append(
                    kernel.work(min(rows, kernel.rows_at_once), slot) / times[kernel]
                )
        losses.append((times[picked] / min(times.values()), shape, rows))
    loss, shape, rows = max(losses)
    return {
        "Game": game,
        "Cases": str(len(losses)),
        "Within 10% of the faster kernel": str(sum(each[0] <= 1.1 for each in losses)),
        "Worst time / the faster's": f"{loss:.2f}",
        "There: depth, features, classes, rows": ", ".join(map(str, [*shape, rows])),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true", help="also print the prices that fit best")
    fit, samples = parser.parse_args().fit, defaultdict(list)
    print_table([measure(game, samples) for game in GAMES])
    for name, work in samples.items() if fit else ():
        print(name, nnls(np.array(work), np.ones(len(work)))[0].round(2))


if __name__ == "__main__":
    main()
