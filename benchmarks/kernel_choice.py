"""Whether the faster tree kernel is picked, over many shapes of model and batch."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import nnls

import daskshap
from benchmarks import workloads
from benchmarks.measure import print_table
from daskshap.explainers.structured.kernel_choice import Chooser, priced, timed

# Depth, features and classes.
SHAPES = [(3, 10, 1), (4, 100, 1), (5, 20, 3), (6, 10, 1), (6, 50, 1), (6, 500, 1), (7, 30, 3)]
SHAPES += [(8, 10, 1), (8, 200, 1), (10, 20, 1), (12, 10, 1), (12, 100, 1)]
GAMES = {
    "float64": {},
    "float32": {"precision": "float32"},
    "interactions": {},
    "background": {"background": 1000},
}
ROWS = (1, 8, 64, 300, 1024, 4096, 32768)
HOPELESS = 8  # times the cheapest by the prices; such a kernel is not timed


def cases(game: str) -> Iterator[tuple[Any, list[Any], np.ndarray, Any]]:
    for shape in SHAPES:
        model, table = workloads.synthetic_xgboost(*shape), workloads.synthetic(shape[1])[0]
        options = GAMES[game] | ({"background": table[-1000:]} if game == "background" else {})
        method = daskshap.Explainer(model, **options)._method
        slot = method._pairs[1][0][0] if game == "interactions" else None
        most = method.batch_rows if slot is None else method.pair_rows()
        for rows in sorted({min(each, most) for each in ROWS}):
            yield shape, method.reference[0], table[:rows].T, slot


def in_a_long_job(kernels: list[Any], design: np.ndarray, slot: Any) -> Any:
    chooser = Chooser()
    chooser._spent[design.shape[1].bit_length(), slot is None] = 10**18
    return chooser.fastest(kernels, design, slot)


def measure(game: str, samples: dict[str, list]) -> dict[str, str]:
    losses = defaultdict(list)
    for shape, kernels, design, slot in cases(game):
        rows, times = design.shape[1], {}
        prices = priced(kernels, rows, slot)
        for kernel, price in zip(kernels, prices, strict=True):
            if price <= HOPELESS * min(prices):
                times[kernel] = timed(kernel, design, slot)
                name = f"{type(kernel).__name__}, {getattr(kernel, 'dtype', 'any')}"
                samples[name].append(
                    kernel.work(min(rows, kernel.rows_at_once), slot) / times[kernel]
                )
        picks = {
            "at first": Chooser().fastest(kernels, design, slot),
            "after a race": in_a_long_job(kernels, design, slot),
        }
        for when, picked in picks.items():
            losses[when].append((times[picked] / min(times.values()), shape, rows))
    _, shape, rows = max(losses["at first"])
    return {
        "Game": game,
        "Cases": str(len(losses["at first"])),
        **{f"Worst time / the fastest's, {when}": f"{max(x)[0]:.2f}" for when, x in losses.items()},
        "The first: depth, features, classes, rows": ", ".join(map(str, [*shape, rows])),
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
