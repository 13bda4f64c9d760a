"""One model's tallies in the layout of another, which may have other features and labels."""

from dataclasses import replace

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.kernels import histograms
from daskshap.kernels.histograms import BINS
from daskshap.reducers.distributions import Distributions
from daskshap.reducers.glimpses import Glimpses
from daskshap.reducers.layout import Layout
from daskshap.reducers.summary import Summary
from daskshap.reducers.tallies import Tallies

_FEW_UNSEEN = 0.01  # of a cell's rows


def rearranged(summary: Summary, to: Layout, features: list[str], attributions: bool) -> Tallies:
    """Its tallies in another layout, with these inputs and the time. All else is unknown."""
    own, tallies = summary.layout, summary.tallies
    found = Tallies.none(to, len(summary.cells))
    found = replace(
        found,
        seen=found.seen.astype(tallies.seen.dtype),
        unseen=found.unseen.astype(tallies.seen.dtype),
    )
    source, target = (pd.Index(each.features).get_indexer(features) for each in (own, to))
    found.unseen[:, target] = tallies.unseen[:, source]
    found.seen[:, target] = tallies.seen[:, source]
    found.profiles[:, target] = tallies.profiles[:, source]
    pairs = [(own.inputs.start + source, to.inputs.start + target), ([-1], [-1])]
    if attributions:
        outputs, players = np.arange(len(to.outputs)), pd.Index(to.players).get_indexer(own.players)
        places = (outputs[:, None] * len(to.players) + players).ravel()
        pairs += [(own.attributions, places), (own.predictions, to.predictions)]
    found = replace(found, counts=found.counts.astype(tallies.counts.dtype), sizes=tallies.sizes)
    for source, target in pairs:
        found.moments[:, target] = tallies.moments[:, source]
        found.counts[:, target] = tallies.counts[:, source]
    return found


def glimpses_as(summary: Summary, to: Layout) -> Glimpses:
    places = pd.Index(summary.layout.features).get_indexer(to.features)
    return summary[Glimpses].with_features(places)


def inputs_as(summary: Summary, to: Layout) -> Summary:
    """What holds for another model: the inputs that both read, with labels under its codes."""
    own = dict(zip(summary.layout.features, summary.layout.labels, strict=True))
    pairs = zip(to.features, to.labels, strict=True)
    alike = [name for name, labels in pairs if name in own and own[name] == labels]
    timing = {
        key: getattr(summary.layout, key) for key in ("time", "timezone", "window", "by", "bins")
    }
    layout = replace(to, pairs=None, **timing)
    tallies = rearranged(summary, layout, alike, False)
    for at, name in enumerate(to.features):
        if name not in alike and own.get(name) and to.labels[at]:
            _recode(summary, summary.layout.features.index(name), tallies, layout, at)
    return Summary(layout, summary.cells, {Tallies: tallies, Glimpses: glimpses_as(summary, to)})


def _recode(summary: Summary, source: int, into: Tallies, to: Layout, target: int) -> None:
    """Fills in the cells whose rows can be told by label."""
    old, new = summary.layout.labels[source] or [], to.labels[target] or []
    found = summary.tallies.distributions[:, summary.layout.inputs.start + source]
    unseen, seen = summary.tallies.unseen[:, source], summary.tallies.seen[:, source]
    edges = found.edges()
    told = (edges[:, 1] - edges[:, 0] <= 1) & ~(found.high >= len(old))
    if set(new) - set(old):  # which the rows that were unseen may have had
        told &= unseen <= _FEW_UNSEEN * seen
    place = {label: code for code, label in enumerate(new)}
    recoded = np.array([place.get(label, -1) for label in old])
    cells = np.flatnonzero(told)
    codes = recoded[edges[cells, :-1].clip(0, len(old) - 1).astype(int)]
    counts = found.counts[cells].astype(float)
    known = _of_codes(codes, np.where(codes >= 0, counts, 0))
    into.moments[cells, to.inputs.start + target] = known.moments
    into.counts[cells, to.inputs.start + target] = known.counts
    into.unseen[cells, target] = unseen[cells] + (counts * (codes < 0)).sum(axis=1)
    into.seen[cells, target] = seen[cells]
    into.profiles[cells, target] = summary.tallies.profiles[cells, source]


def _of_codes(codes: Array, counts: Array) -> Distributions:
    """From the rows that each of a cell's codes has."""
    rows = counts.sum(axis=1)
    total = (codes * counts).sum(axis=1)
    mean = total / np.where(rows > 0, rows, 1)
    squares = ((codes - mean[:, None]) ** 2 * counts).sum(axis=1)
    low = np.where(counts > 0, codes, np.inf).min(axis=1)
    high = np.where(counts > 0, codes, -np.inf).max(axis=1)
    bins = histograms.bin_numbers(codes.astype(float), low, high)
    binned = np.zeros((len(codes), BINS))
    np.add.at(binned, (np.arange(len(codes))[:, None], bins), counts)
    return Distributions(np.stack([rows, mean, squares, total, low, high], axis=1), binned)


def union_of(layouts: list[Layout]) -> Layout:
    """What an earlier one in the list says of a feature holds."""
    players = list(dict.fromkeys(name for each in layouts for name in each.players))
    place = {name: at for at, name in enumerate(players)}
    features: dict[str, tuple[int, list[str] | None]] = {}
    for each in layouts:
        for name, player, labels in zip(each.features, each.player_of, each.labels, strict=True):
            features.setdefault(name, (place[each.players[player]], labels))
    return replace(
        layouts[0],
        players=players,
        features=list(features),
        player_of=[player for player, _ in features.values()],
        labels=[labels for _, labels in features.values()],
        pairs=None,
    )
