"""QuadraSHAP on kernel machines and KernelSHAP on a network, against their peers, on one thread."""

import time
import warnings

import numpy as np
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

import daskshap
from benchmarks.measure import print_table, relative_error, timed, version


def machine(features: int) -> tuple[SVR, np.ndarray]:
    """With no margin, all 1,000 training rows are support vectors."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, features))
    model = SVR(gamma=1 / features, epsilon=0).fit(x[:1000], np.sin(x[:1000, :10]).sum(axis=1))
    return model, x[1000:]


def kernel_machines() -> None:
    from shapiq.explainer.product_kernel import ProductKernelExplainer

    lines = []
    for features, count in ((50, 2000), (1000, 128), (5000, 32)):
        model, rows = machine(features)
        explainer = daskshap.Explainer(model, threads=1)
        explainer(rows[:1])
        seconds, found = timed(
            lambda explainer=explainer, rows=rows[:count]: explainer(rows).values
        )
        exact = daskshap.Explainer(model, nodes=-(-features // 2), threads=1)(rows[:1]).values
        line = {
            "Features": f"{features:,}",
            "Support vectors": f"{len(model.support_):,}",
            "ms per row": f"{1000 * seconds / count:.3g}",
            "Error against ⌈d/2⌉ nodes": f"{relative_error(found[:1], exact):.0e}",
        }
        if features == 50:
            peer = ProductKernelExplainer(model)
            peer_seconds, theirs = timed(
                lambda peer=peer, rows=rows: [
                    peer.explain(row).get_n_order_values(1) for row in rows[:3]
                ]
            )
            line[f"× {version('shapiq')}"] = f"{peer_seconds / 3 / (seconds / count):,.0f}"
            line["Difference from it"] = f"{relative_error(found[:3], np.array(theirs)):.0e}"
        lines.append(line)
    print_table(lines)


class Metered:
    def __init__(self, predict) -> None:
        self._predict, self.seconds, self.rows = predict, 0.0, 0

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        started = time.perf_counter()
        output = self._predict(rows)
        self.seconds, self.rows = (
            self.seconds + time.perf_counter() - started,
            self.rows + len(rows),
        )
        return output


def network() -> None:
    import shap

    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 14))
    y = x[:, :7] @ rng.normal(size=7) + (x[:, :7] * x[:, 7:]).sum(axis=1)
    with warnings.catch_warnings(action="ignore"):
        model = MLPRegressor(hidden_layer_sizes=32, max_iter=200, random_state=0).fit(x, y)
    background, rows, lines = x[:20], x[20:320], []
    exact = daskshap.Explainer(model.predict, background, "exact")(rows).values

    def error(values: np.ndarray) -> float:
        return float(np.sqrt(np.mean((values - exact) ** 2) / np.mean(exact**2)))

    for samples in (128, 512, 2048):
        ours, theirs = Metered(model.predict), Metered(model.predict)
        seconds, found = timed(
            lambda ours=ours, samples=samples: (
                daskshap.Explainer(ours, background, "kernelshap", samples=samples)(rows).values
            )
        )
        peer = shap.KernelExplainer(theirs, background)
        peer_seconds, expected = timed(
            lambda peer=peer, samples=samples: peer.shap_values(
                rows, nsamples=samples, l1_reg=False, silent=True
            )
        )
        lines.append(
            {
                "Coalitions": f"{samples:,}",
                f"× {version('shap')}": f"{peer_seconds / seconds:.1f}",
                "Model calls, ours / its": f"{ours.rows / theirs.rows:.2f}",
                "Our error": f"{error(found):.3f}",
                "Its error": f"{error(expected):.3f}",
                "Our time in the model": f"{ours.seconds / seconds:.0%}",
                "Its time in the model": f"{theirs.seconds / peer_seconds:.0%}",
            }
        )
    print_table(lines)


if __name__ == "__main__":
    kernel_machines()
    network()
