"""Unfold a model of nested parts into terms: one margin each, and the curves on its way out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.models.links import Link, through
from daskshap.models.model import Model, Sum
from daskshap.models.rows import Rows

Place = tuple[int, ...]  # a part's number, after those of the wrappers around it


class Bend(NamedTuple):
    """Curves that one raw output of the model at a place goes through."""

    place: Place
    output: int
    links: tuple[Link, ...]  # none for the game's own scale, which comes last


@dataclass(frozen=True)
class Term:
    place: Place  # of a model that is no sum
    output: int
    bends: tuple[Bend, ...]
    weights: Array  # in each output of the whole


class Leaf(NamedTuple):
    place: Place
    model: Model
    features: Array  # for each of its own, the whole model's feature behind it
    rows: Rows


def terms_of(model: Model, place: Place = ()) -> list[Term]:
    if not isinstance(model.form, Sum):
        return [Term(place, at, (), row) for at, row in enumerate(np.eye(len(model.outputs)))]
    terms = []
    for number, part in enumerate(model.form.parts):
        own = terms_of(part.model, (*place, number))
        own = bent(own, (*place, number), part.links) if part.links else own
        terms += [replace(term, weights=part.weights @ term.weights) for term in own]
    return terms


def bent(terms: list[Term], place: Place, links: tuple[Link, ...]) -> list[Term]:
    """Each output bends apart from the others, so a term splits if it counts in several."""
    return [
        replace(
            term,
            bends=(*term.bends, Bend(place, int(output), links)),
            weights=term.weights * (np.arange(len(term.weights)) == output),
        )
        for term in terms
        for output in np.flatnonzero(term.weights)
    ]


def leaves(whole: Leaf) -> Iterator[Leaf]:
    """One at a time, since the rows of hundreds of parts would not fit in memory together."""
    model = whole.model
    if not isinstance(model.form, Sum):
        yield whole
        return
    rows = model.design(whole.rows)
    features = whole.features if model.source is None else whole.features[model.source]
    for number, part in enumerate(model.form.parts):
        place = (*whole.place, number)
        yield from leaves(Leaf(place, part.model, features[part.columns], part.rows(rows)))


def margins_of(model: Model, known: Mapping[Place, Array], place: Place = ()) -> dict[Place, Array]:
    """The raw outputs at every place, from those of the leaves."""
    if not isinstance(model.form, Sum):
        return {place: known[place]}
    margins: dict[Place, Array] = {}
    for number, part in enumerate(model.form.parts):
        margins |= margins_of(part.model, known, (*place, number))
    parts = enumerate(model.form.parts)
    linked = (through(part.links, margins[*place, number]) for number, part in parts)
    return margins | {place: model.form.total(linked)}


def widths_of(
    model: Model, margins: Mapping[Place, Array], known: Mapping[Place, float], place: Place = ()
) -> Array | float:
    """How far rounding may move a model's raw outputs, from how far it moves its leaves'."""
    if not isinstance(model.form, Sum):
        return known[place]
    grain = 8 * model.epsilon
    total = grain * np.abs(margins[place]) + 1e-12
    for number, part in enumerate(model.form.parts):
        middle = margins[*place, number]
        width = widths_of(part.model, margins, known, (*place, number))
        for link in part.links:
            assert link.response is not None
            span = np.abs(link.response(middle + width) - link.response(middle - width))
            middle = link.response(middle)
            width = span + grain * np.abs(middle)
        total = total + np.abs(part.weights) @ (width + grain * np.abs(middle))
    return total
