"""`sampling`, `surrogate` and Deep SHAP against the truth and their peers, on one thread.

An error is the relative root mean square against the values for the whole background.
"""

import logging
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

import daskshap
from benchmarks.black_boxes import JUDGED_ROWS, NAMES, BlackBox, black_box, true_values
from benchmarks.measure import print_table, timed, version

ROWS = 1000  # over which a fit is spread
_PEER_ROWS = 40
_PROXY = LGBMRegressor(verbose=-1)  # shapiq 1.8 misreads its default proxy on XGBoost 3.5
_SHAPIQ = {
    "RegressionMSR": {"index": "SV", "proxy_model": _PROXY},
    "OddSHAP": {},
    "LeverageSHAP": {},
}
_PEER_BACKGROUNDS = (30, 100, 250)


def error(name: str, found: np.ndarray) -> float:
    truth, noise = true_values(name)
    found = found[:JUDGED_ROWS]
    truth = truth[: len(found)]
    return float(np.sqrt((np.mean((found - truth) ** 2) - noise) / np.mean(truth**2)))


class Counted:
    def __init__(self, box: BlackBox) -> None:
        self.box, self.rows = box, 0

    def __call__(self, rows) -> np.ndarray:
        self.rows += len(rows)
        return self.box.predict(pd.DataFrame(rows, columns=self.box.rows.columns))


def sampling(name: str) -> dict:
    box, truth = black_box(name), true_values(name)[0]
    build = partial(daskshap.Explainer, box.model, threads=1)
    build(box.background[:50], "sampling")(box.rows[:300])  # compiles
    fit, explainer = timed(lambda: build(box.background, "sampling"))
    seconds, found = timed(lambda: explainer(box.rows[:ROWS]))
    kernel = build(box.background[:100], "kernelshap")
    kernel_seconds = timed(lambda: kernel(box.rows[:10]))[0] * ROWS / 10
    stated = np.sqrt(np.mean(found.stderr[:JUDGED_ROWS] ** 2) / np.mean(truth**2))
    importance, true = np.abs(found.values[:JUDGED_ROWS]).mean(axis=0), np.abs(truth).mean(axis=0)
    return {
        "Error": f"{error(name, found.values):.1%}",
        "Calls a row": f"{explainer._method.calls_per_row:,}",
        "True ÷ stated error": f"{error(name, found.values) / stated:.2f}",
        "Error of importance": f"{np.linalg.norm(importance - true) / np.linalg.norm(true):.1%}",
        "× `kernelshap`": f"{kernel_seconds / seconds:.0f}",
        "The same, with the fit": f"{kernel_seconds / (fit + seconds):.0f}",
    }


def surrogate(name: str) -> dict:
    box = black_box(name)
    try:
        fit, explainer = timed(
            lambda: daskshap.Explainer(box.model, box.background, "surrogate", threads=1)
        )
    except daskshap.InputError as refusal:
        return {"Error": f"refused: {refusal}"}
    rows = box.rows[:100_000]
    explainer(rows[:2000])
    seconds, found = timed(lambda: explainer(rows))
    return {
        "Error": f"{error(name, found.values):.1%}",
        "Stated error": f"{explainer._method.error:.1%}",
        "Rows a second": f"{len(rows) / seconds:,.0f}",
        "× `predict`": f"{seconds / timed(lambda: box.predict(rows), 3)[0]:.0f}",
        "Fit": f"{fit:.0f} s",
    }


def peers(name: str) -> dict:
    """Each gets five times our calls, and the best of several backgrounds, drawn for each row."""
    import shapiq

    box = black_box(name)
    model = Counted(box)
    found = daskshap.Explainer(model, box.background, "sampling")(box.rows[:ROWS])
    calls = 5 * model.rows // ROWS
    kinds = {f"{version('shap')} kernel": _by_shap}
    for kind, options in _SHAPIQ.items():
        made = partial(getattr(shapiq.approximator, kind), **options)
        kinds[f"`{kind}`"] = partial(_by_shapiq, made)
    line = {"Our calls a row": f"{calls // 5:,}"}
    line["Our error"] = f"{error(name, found.values[:_PEER_ROWS]):.1%}"
    for label, explain in kinds.items():
        errors = []
        for size in _PEER_BACKGROUNDS:
            if calls // size > 2 * box.rows.shape[1]:
                values = [
                    explain(
                        model,
                        row,
                        box.background.sample(size, random_state=at).to_numpy(),
                        calls // size,
                    )
                    for at, row in enumerate(box.rows[:_PEER_ROWS].to_numpy())
                ]
                errors.append(error(name, np.array(values)))
        line[label] = f"{min(errors):.1%}"
    return line


def _by_shap(model: Counted, row: np.ndarray, background: np.ndarray, budget: int) -> np.ndarray:
    import shap

    peer = shap.KernelExplainer(model, background)
    return peer.shap_values(row, nsamples=budget, l1_reg=False, silent=True)


def _by_shapiq(
    kind, model: Counted, row: np.ndarray, background: np.ndarray, budget: int
) -> np.ndarray:
    def game(present: np.ndarray) -> np.ndarray:
        mixed = np.where(present[:, None], row, background).reshape(-1, len(row))
        return model(mixed).reshape(len(present), -1).mean(axis=1)

    return kind(n=len(row), random_state=0).approximate(budget, game).get_n_order_values(1)


def deep() -> None:
    import shap
    import torch

    torch.set_num_threads(1)
    box, layers = black_box("network"), []
    for weights, bias in zip(box.model.coefs_, box.model.intercepts_, strict=True):
        layer = torch.nn.Linear(*weights.shape)
        layer.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(bias)})
        layers += [layer, torch.nn.ReLU()]
    module, lines = torch.nn.Sequential(*layers[:-1]), []
    for size, count in ((100, 2000), (len(box.background), JUDGED_ROWS)):
        background, rows = (
            x.to_numpy(np.float32) for x in (box.background[:size], box.rows[:count])
        )
        explainer = daskshap.Explainer(module, background, "deep", threads=1)
        seconds, found = timed(partial(explainer, rows), 3)
        peer = shap.DeepExplainer(module, torch.tensor(background))
        work = partial(peer.shap_values, torch.tensor(rows), check_additivity=False)
        peer_seconds, theirs = timed(work, 2)
        difference = np.linalg.norm(found.values - theirs[..., 0]) / np.linalg.norm(theirs)
        lines.append(
            {
                "Background": f"{size:,}",
                "Rows a second": f"{count / seconds:,.0f}",
                f"× {version('shap')}": f"{peer_seconds / seconds:.1f}",
                "Difference from it": f"{difference:.0e}",
                "Error": f"{error('network', found.values):.1%}",
            }
        )
    print_table(lines)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("shap").setLevel(logging.ERROR)
    chosen = sys.argv[1:] or ["sampling", "surrogate", "peers", "deep"]
    for measure in (sampling, surrogate, peers):
        if measure.__name__ in chosen:
            print_table([{"Model": name} | measure(name) for name in NAMES])
    if "deep" in chosen:
        deep()
