"""Follow a Spark pipeline back from its vector of features to the columns that users give."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError, listing
from daskshap.models.importers import Request, without_sentinel
from daskshap.models.importers.spark.saved import SavedStage
from daskshap.models.importers.spark.transformers import TRANSFORMERS
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature, Labels, elements
from daskshap.models.vectors import UnknownWidths

INDEXER, _IMPUTER, _ASSEMBLER = "StringIndexerModel", "ImputerModel", "VectorAssembler"
_HINT = "VectorSizeHint"
_OF_NUMBERS = ("OneHotEncoderModel", "Bucketizer")  # the other transformers take vectors


class Column(NamedTuple):
    compute: Callable[[Rows], Array]  # (elements, rows)
    sources: list[int]  # the feature behind each element


class Columns:
    """Collects the features, in the order in which the model takes them.

    A stage may write over a column, so a name means what it did `before` a stage's number.
    """

    def __init__(self, stages: list[SavedStage], request: Request) -> None:
        self.features: list[Feature] = []
        self.used: set[int] = set()  # the numbers of the stages that the features pass through
        self._stages = stages
        self._integers = request.integers
        self._places: dict[str, int] = {}
        self._has_table = request.widths is not None
        self._widths = dict(request.widths or {})
        for stage in stages:
            if stage.kind == _HINT:
                self._widths[stage.params["inputCol"]] = stage.params["size"]
            elif not named(stage, "outputCol"):  # there is no telling what it changes
                raise _unreadable(stage)

    def features_of(self, predictor: SavedStage, width: int) -> Column:
        end = len(self._stages)
        if several := predictor.params.get("features_cols"):
            column = self._assembled(several, end, width, nullable=True)
        else:
            column = self._column(predictor.params["featuresCol"], end, width)
        if (missing := predictor.params.get("missing")) is None:
            return column
        return column._replace(
            compute=lambda rows: without_sentinel(float(missing), column.compute(rows))
        )

    def labels_of(self, column: str, count: int) -> Labels:
        """Those of the classes, if the pipeline numbered them."""
        number = self._maker(column, len(self._stages))
        if number is None or (stage := self._stages[number]).kind != INDEXER:
            return ()
        labels = _labels(stage, named(stage, "outputCol").index(column))[:count]
        return labels if len(labels) == count else ()

    def _maker(self, name: str, before: int) -> int | None:
        makers = (at for at in range(before) if name in named(self._stages[at], "outputCol"))
        return max(makers, default=None)

    def _column(self, name: str, before: int, width: int | None, nullable: bool = True) -> Column:
        """`width` is given where it must be a vector of that length."""
        number = self._maker(name, before)
        if number is None:
            width = width or self._widths.get(name)
            own = elements(name, width) if width else [Feature(name, nullable=nullable)]
            places = [self._place(feature) for feature in own]
            return Column(lambda rows: np.array([_numbers(rows, at) for at in places]), places)
        self.used.add(number)
        stage = self._stages[number]
        inputs, at = named(stage, "inputCol"), named(stage, "outputCol").index(name)
        keeps = stage.params.get("handleInvalid") == "keep"
        if stage.kind == _ASSEMBLER:
            return self._assembled(inputs, number, width, keeps)
        if stage.kind == INDEXER and self._maker(inputs[at], number) is None:
            return self._indexed(inputs[at], _labels(stage, at))
        if stage.kind == _IMPUTER:
            return self._imputed(inputs[at], number)
        if stage.kind not in TRANSFORMERS:
            raise _unreadable(stage)
        apply, takes, spreads = TRANSFORMERS[stage.kind](stage, at)
        if stage.kind in _OF_NUMBERS:
            inner = self._column(inputs[at], number, None, keeps)
        else:
            inner = self._column(inputs[at], number, takes)
        return Column(lambda rows: apply(inner.compute(rows)), inner.sources * spreads)

    def _assembled(
        self, names: list[str], before: int, width: int | None, nullable: bool
    ) -> Column:
        whole = width if len(names) == 1 and width != 1 else None
        parts = [self._column(name, before, whole, nullable) for name in names]
        sources = [source for part in parts for source in part.sources]
        if width and len(sources) != width:
            raise (InputError if self._has_table else UnknownWidths)(
                f"the model takes {width} numbers from the columns {listing(names)}, which give "
                f"{len(sources)}. Some must be vectors: give a table that has them as in training."
            )
        return Column(lambda rows: np.vstack([part.compute(rows) for part in parts]), sources)

    def _indexed(self, name: str, labels: Labels) -> Column:
        """A null or an unseen label gets the next number, as under handleInvalid = "keep"."""
        nullable = "NaN" not in labels  # Spark has a code for NaN and another for null; we cannot
        respell = _as_stored_text if all(isinstance(x, str) for x in labels) else _as_stored_number
        place = self._place(Feature(name, "label", labels, nullable=nullable, respell=respell))
        codes = {label: code for code, label in enumerate(labels)}

        def compute(rows: Rows) -> Array:
            own = np.array([codes.get(label, len(codes)) for label in rows.labels(place)], float)
            return rows.by_label(place, own, len(codes))[None]

        return Column(compute, [place])

    def _imputed(self, name: str, number: int) -> Column:
        """Spark casts the filling to the column's own type."""
        stage, inner = self._stages[number], self._column(name, number, None)
        [place] = inner.sources
        filling, missing = stage.data[name], float(stage.params["missingValue"])
        is_input = all(
            self._stages[at].kind == _IMPUTER and name in named(self._stages[at], "inputCol")
            for at in range(number)
            if name in named(self._stages[at], "outputCol")
        )
        stated = None if self._integers is None else name in self._integers
        if is_input and stated is None and filling % 1:
            self.features[place] = replace(self.features[place], fills_by_type=True)

        def compute(rows: Rows) -> Array:
            numbers, typed = inner.compute(rows), filling
            if is_input and (place in rows.whole if stated is None else stated):
                typed = np.trunc(filling)
            elif is_input and rows.narrow.get(place) == np.float32:
                typed = float(np.float32(filling))
            return np.where(np.isnan(numbers) | (numbers == missing), typed, numbers)

        return Column(compute, [place])

    def _place(self, feature: Feature) -> int:
        """A column may have several uses, as a label and as a number."""
        place = self._places.setdefault(feature.name, len(self.features))
        if place == len(self.features):
            self.features.append(feature)
        known = self.features[place]
        nullable = known.nullable and feature.nullable
        both = feature if feature.categorical and not known.categorical else known
        self.features[place] = replace(both, nullable=nullable)
        return place


def named(stage: SavedStage, param: str) -> list[str]:
    """A stage has one column under the parameter, or several under its plural."""
    one = [stage.params[param]] if param in stage.params else []
    return list(stage.params.get(f"{param}s") or one)


def _labels(indexer: SavedStage, at: int) -> Labels:
    """Spark stores them as text, whatever the column's type."""
    texts = tuple(indexer.data["labelsArray"][at])
    with suppress(ValueError):
        if all("." in text and text[0] in "-0123456789" for text in texts):
            numbers = tuple(map(float, texts))
            return numbers if len(set(numbers)) == len(texts) else texts
    return texts


def _as_stored_text(label: Any) -> Any:
    if isinstance(label, bool):
        return str(label).lower()
    if isinstance(label, float) and not label.is_integer():
        return str(_as_stored_number(label))
    return str(label) if isinstance(label, Decimal | date) else label


def _as_stored_number(label: Any) -> Any:
    """Spark spells a float32 with no more digits than that type needs."""
    if isinstance(label, float) and abs(label) < 1e38 and float(np.float32(label)) == label:
        return float(str(np.float32(label)))
    return float(label) if isinstance(label, Decimal) else label


def _numbers(rows: Rows, place: int) -> Array:
    if not rows.schema.features[place].categorical:
        return np.asarray(rows.columns[place])
    return rows.by_label(place, np.array(rows.labels(place), float), np.nan)


def _unreadable(stage: SavedStage) -> InputError:
    known = [INDEXER, _IMPUTER, _ASSEMBLER, *TRANSFORMERS]
    return InputError(
        f"daskshap cannot follow the pipeline's stage {stage.kind}. Transform the rows with Spark "
        f"up to there, and explain the later stages alone. It follows {listing(known, 20)}."
    )
