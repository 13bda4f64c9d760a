"""An alert as one plain sentence."""

import numpy as np

from daskshap.kernels.histograms import OUTSIDE, WASSERSTEIN
from daskshap.monitoring.comparison import Comparison
from daskshap.numbers import apart, number, signed
from daskshap.reducers.distributions import Distributions

_QUANTILES = [(0.5, "median", 3), (0.1, "10th percentile", 1), (0.9, "90th percentile", 1)]


def of_attribution(comparison: Comparison, window: int, series: int) -> str:
    layout = comparison.layout
    now, past = _sides(comparison, window, series)
    return (
        f"The attributions of {layout.players[series % len(layout.players)]} moved by "
        f"{number(comparison.found[window, series, WASSERSTEIN])} (mean {number(past.mean.item())} "
        f"to {number(now.mean.item())}, importance {number(past.mean_abs.item())} to "
        f"{number(now.mean_abs.item())}) while its own input looks ordinary"
    )


def of_input(comparison: Comparison, window: int, feature: int, signal: str, series: int) -> str:
    layout, earlier = comparison.layout, window % len(comparison.past.rows)
    name, labels = layout.features[feature], layout.labels[feature]
    now, past = _sides(comparison, window, layout.inputs.start + feature)
    if signal in ("nulls", "unseen"):
        kind = signal == "unseen"
        rate = comparison.rates(comparison.now)[kind][window, feature]
        before = comparison.rates(comparison.past)[kind][earlier, feature]
        state = "holds a category that the model never saw" if kind else "is null"
        change = f"{name} {state} in {rate:.1%} of rows, against {before:.1%} in the reference"
    elif labels is not None:
        change = _of_labels(name, labels, now, past)
    elif now.low == now.high:
        change = f"{name} is {_value(now.low)} in every row, against {_span(past)} in the reference"
    elif signal == "outside":
        share = comparison.found[window, layout.inputs.start + feature, OUTSIDE]
        change = (
            f"{name} spans {_span(now)}, with {share:.0%} of its values outside the reference's "
            f"range of {_span(past)}"
        )
    else:
        # The median, unless a tail moved far more.
        share, what, _ = max(
            _QUANTILES,
            key=lambda each: each[2] * abs(now.quantile(each[0]) - past.quantile(each[0])),
        )
        change = (
            f"{name} has a {what} of about {_value(now.quantile(share))} and spans {_span(now)}, "
            f"against {_value(past.quantile(share))} and {_span(past)} in the reference"
        )
    now, past = _sides(comparison, window, series)
    shift = (now.mean - past.mean).item()
    return change if np.isnan(shift) else f"{change}; its mean attribution moved by {signed(shift)}"


def _of_labels(name: str, labels: list[str], now: Distributions, past: Distributions) -> str:
    both = Distributions.pooled([(side, np.array([0]), np.array([0])) for side in (now, past)], 1)
    edges = both.edges().ravel()
    shares, before = (
        np.histogram(side.edges().ravel()[:-1], edges, weights=side.counts.ravel())[0]
        / side.count.item()
        for side in (now, past)
    )
    at = int((shares - before).argmax())
    if edges[1] - edges[0] <= 1 and 0 <= edges[at] < len(labels):
        return (
            f"{name} is {labels[int(edges[at])]!r} in {shares[at]:.1%} of rows, against "
            f"{before[at]:.1%} in the reference"
        )
    return f"{np.abs(shares - before).sum() / 2:.0%} of the rows changed their category of {name}"


def _sides(comparison: Comparison, window: int, series: int) -> list[Distributions]:
    return [
        side.distributions[np.ix_([window % len(side.rows)], [series])]
        for side in (comparison.now, comparison.past)
    ]


def _value(position: np.ndarray) -> str:
    return number(_input(position))


def _span(side: Distributions) -> str:
    return " to ".join(apart(_input(side.low), _input(side.high)))


def _input(position: np.ndarray) -> float:
    with np.errstate(over="ignore"):
        return float(np.sinh(position).item())
