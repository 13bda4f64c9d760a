"""One description of a fitted model, whichever library made it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.models import links
from daskshap.models.binding import rebound
from daskshap.models.forms import Form
from daskshap.models.outputs import outputs_of
from daskshap.models.rows import Rows
from daskshap.models.schema import Labels, Schema
from daskshap.models.tabular import arrow_column, column_names, feature_places

SETTLING_ROWS = 20_000  # that are read ahead for `Model.settled`
NETWORK_LIBRARIES = ("torch", "onnxruntime")


class Obstacle(NamedTuple):
    """What keeps a model from the exact methods."""

    why: str = "its structure is not one that daskshap can read"
    remedy: str = "Models made of trees, linear terms or RBF kernels are explained exactly."


class Original(NamedTuple):
    """The fitted object that we took apart, called as a whole, as its owner calls it."""

    ask: Callable[[Any, Rows], Any]  # from a user's table, and the same rows as we bound them
    raw: bool  # else it answers with its response


class Identity(NamedTuple):
    """What sets a model's predictions, besides its form."""

    digest: str = ""
    packages: frozenset[str] = frozenset()  # whose versions may change the digest
    complete: bool = True  # else code may hide more, which only its answers show


class Threshold(NamedTuple):
    """From where on a model of two classes predicts the second."""

    value: float
    of_margin: bool  # else of that class's probability
    inclusive: bool


@dataclass(frozen=True)
class Model:
    kind: str
    library: str  # the module that a worker needs
    schema: Schema
    outputs: tuple[str, ...]  # empty until a black box has been tried on its background
    native: Callable[[Rows], Any]  # rows as the library takes them
    call: Callable[[Any], Any]  # the library's own raw prediction
    link: links.Link = links.IDENTITY
    classes: Labels = ()
    threshold: Threshold | None = None  # if it does not predict the likelier class
    probabilities: Callable[[Any], Any] | None = None  # where they are no function of `call`
    respond: Callable[[Any], Any] | None = None  # the library's own response, to check the link
    accept: Callable[[Any], Any] | None = None  # from `as_given` rows, to what `call` takes
    settle: Callable[[dict[int, Any]], Model] | None = None  # what only a table can, by feature
    complete: Callable[[Model, Rows], Model] | None = None  # what only running it on rows can
    original: Original | None = None
    identity: Identity = field(default_factory=Identity)
    # For each feature, the numbers that may have stood for a missing value in training.
    sentinels: dict[int, tuple[int, ...]] = field(default_factory=dict)
    had_offset: bool | None = None  # whether training shows signs of one; None if it takes none
    offset_replaces: float = 0.0  # the intercept, where an offset takes its place
    form: Form | Sum | None = None
    obstacle: Obstacle = field(default_factory=Obstacle)  # why there is no form
    design: Callable[[Rows], Any] = Rows.known  # the form's input: (columns, rows), or a Sum's Rows
    source: Array | None = None  # the feature behind each design column, if not one to one
    epsilon: float = float(np.finfo(np.float64).eps)  # of the library's arithmetic
    notes: dict[str, Any] = field(default_factory=dict)  # for the manifest

    @property
    def is_bare(self) -> bool:
        """Whether nothing but the option `loss` says what its outputs are."""
        return self.library in ("function", *NETWORK_LIBRARIES) and not self.classes

    def predict(self, rows: Rows) -> Array:
        """The library's raw output, as (outputs, rows). That of a sum is our own sum of parts."""
        if isinstance(self.form, Sum):  # they take rows that the wrapper would refuse
            inner = self.design(rows)
            return self.form.total(part.predict(inner) for part in self.form.parts)
        output = outputs_of(lambda: self.call(self.native(rows)), len(rows))
        if len(output) != len(self.outputs):
            raise InputError(
                f"the model returned {len(output)} outputs per row, but {len(self.outputs)} "
                "before. It must return the same number for every table."
            )
        return output

    def settled(self, table: Any) -> Model:
        """With what the model leaves open about its columns decided by a table of rows."""
        if self.settle is None or column_names(table) is None or not len(table):
            return self
        places = enumerate(feature_places(table, self.schema))
        model = self.settle({at: arrow_column(table, place) for at, place in places})
        schema = replace(self.schema, features=model.schema.renamed(self.schema.names).features)
        settled = replace(self, schema=schema, settle=None, form=model.form)
        return replace(settled, native=model.native, accept=model.accept, design=model.design)

    def leaves(self) -> Iterator[Model]:
        """The models that are no sums of others."""
        if not isinstance(self.form, Sum):
            yield self
            return
        for part in self.form.parts:
            yield from part.model.leaves()


@dataclass(frozen=True)
class Part:
    """One term of a sum: weights × the links of a model's raw outputs."""

    model: Model
    links: tuple[links.Link, ...]
    weights: Array  # (the sum's outputs, the model's)
    columns: Array  # which of the wrapper's it takes

    def rows(self, wrappers: Rows) -> Rows:
        return rebound(wrappers, self.columns, self.model.schema)

    def predict(self, wrappers: Rows) -> Array:
        """After its links. Where the first is the model's own, the library applies it."""
        model, rows = self.model, self.rows(wrappers)
        if self.links[:1] == (model.link,) and model.respond and not isinstance(model.form, Sum):
            response = replace(model, call=model.respond).predict(rows)
            return links.through(self.links[1:], response)
        return links.through(self.links, model.predict(rows))


@dataclass(frozen=True)
class Sum:
    """The form of a wrapper, such as a calibrated or a voting classifier."""

    parts: list[Part]
    intercept: Array

    def total(self, linked: Iterable[Array]) -> Array:
        """(outputs, rows), from each part's outputs after its links."""
        terms = (part.weights @ own for part, own in zip(self.parts, linked, strict=True))
        return np.asarray(sum(terms, self.intercept[:, None]))
