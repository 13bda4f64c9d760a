"""Follow a Spark pipeline back from its vector of features to the columns that users give."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError, listing
from daskshap.models.importers import without_sentinel
from daskshap.models.importers.spark.saved import SavedStage
from daskshap.models.importers.spark.transformers import TRANSFORMERS
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature, Labels, elements
from daskshap.models.vectors import UnknownWidths

_INDEXER, _IMPUTER, _ASSEMBLER = "StringIndexerModel", "ImputerModel", "VectorAssembler"
_HINT = "VectorSizeHint"
_OF_NUMBERS = ("OneHotEncoderModel", "Bucketizer")  # the other transformers take vectors


class Column(NamedTuple):
    compute: Callable[[Rows], Array]  # (elements, rows)
    sources: list[int]  # the feature behind each element


class Columns:
    """Collects the features, in the order in which the model takes them."""

    def __init__(self, stages: list[SavedStage], widths: dict[str, int] | None) -> None:
        self.features: list[Feature] = []
        self._places: dict[str, int] = {}
        self._has_table = widths is not None
        self._widths = dict(widths or {})
        self._makers: dict[str, tuple[SavedStage, int]] = {}
        for stage in stages:
            if stage.kind == _HINT:
                self._widths[stage.params["inputCol"]] = stage.params["size"]
            elif not _named(stage, "outputCol"):  # there is no telling what it changes
                raise _unreadable(stage)
            self._makers |= {x: (stage, at) for at, x in enumerate(_named(stage, "outputCol"))}

    def features_of(self, predictor: SavedStage, width: int) -> Column:
        if several := predictor.params.get("features_cols"):
            column = self._assembled(several, width, nullable=True)
        else:
            column = self._column(predictor.params["featuresCol"], width)
        if (missing := predictor.params.get("missing")) is None:
            return column
        return column._replace(
            compute=lambda rows: without_sentinel(float(missing), column.compute(rows))
        )

    def labels_of(self, column: str | None, count: int) -> Labels:
        """Those of the classes, if the pipeline numbered them."""
        stage, at = self._makers.get(column or "", (None, 0))
        labels = _labels(stage, at)[:count] if stage and stage.kind == _INDEXER else ()
        return labels if len(labels) == count else ()

    def _column(self, name: str, width: int | None, nullable: bool = True) -> Column:
        """`width` is given where it must be a vector of that length."""
        if name not in self._makers:
            width = width or self._widths.get(name)
            own = elements(name, width) if width else [Feature(name, nullable=nullable)]
            places = [self._place(feature) for feature in own]
            return Column(lambda rows: np.array([_numbers(rows, at) for at in places]), places)
        stage, at = self._makers[name]
        inputs = _named(stage, "inputCol")
        if stage.kind == _ASSEMBLER:
            return self._assembled(inputs, width, stage.params["handleInvalid"] == "keep")
        if stage.kind == _INDEXER and inputs[at] not in self._makers:
            return self._indexed(inputs[at], _labels(stage, at))
        if stage.kind == _IMPUTER:
            return self._imputed(inputs[at], stage)
        if stage.kind not in TRANSFORMERS:
            raise _unreadable(stage)
        apply, takes, spreads = TRANSFORMERS[stage.kind](stage, at)
        if stage.kind in _OF_NUMBERS:
            inner = self._column(inputs[at], None, stage.params["handleInvalid"] == "keep")
        else:
            inner = self._column(inputs[at], takes)
        return Column(lambda rows: apply(inner.compute(rows)), inner.sources * spreads)

    def _assembled(self, names: list[str], width: int | None, nullable: bool) -> Column:
        whole = width if len(names) == 1 and width != 1 else None
        parts = [self._column(name, whole, nullable) for name in names]
        sources = [source for part in parts for source in part.sources]
        if width and len(sources) != width:
            raise (InputError if self._has_table else UnknownWidths)(
                f"the model takes {width} numbers from the columns {listing(names)}, which give "
                f"{len(sources)}. Some must be vectors: give a table that has them as in training."
            )
        return Column(lambda rows: np.vstack([part.compute(rows) for part in parts]), sources)

    def _indexed(self, name: str, labels: Labels) -> Column:
        """A null or an unseen label gets the next number, as under handleInvalid = "keep"."""
        place = self._place(Feature(name, "label", labels))
        codes = {label: code for code, label in enumerate(labels)}

        def compute(rows: Rows) -> Array:
            own = np.array([codes.get(label, len(codes)) for label in rows.labels(place)], float)
            return rows.by_label(place, own, len(codes))[None]

        return Column(compute, [place])

    def _imputed(self, name: str, stage: SavedStage) -> Column:
        inner = self._column(name, None)
        [place], is_input = inner.sources, name not in self._makers
        filling, missing = stage.data[name], float(stage.params["missingValue"])

        def compute(rows: Rows) -> Array:
            numbers, typed = inner.compute(rows), filling
            # Spark casts the filling to the column's own type.
            if is_input and place in rows.whole:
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
        self.features[place] = replace(known if known.categorical else feature, nullable=nullable)
        return place


def _named(stage: SavedStage, param: str) -> list[str]:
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


def _numbers(rows: Rows, place: int) -> Array:
    if not rows.schema.features[place].categorical:
        return np.asarray(rows.columns[place])
    return rows.by_label(place, np.array(rows.labels(place), float), np.nan)


def _unreadable(stage: SavedStage) -> InputError:
    known = [_INDEXER, _IMPUTER, _ASSEMBLER, *TRANSFORMERS]
    return InputError(
        f"daskshap cannot follow the pipeline's stage {stage.kind}. Transform the rows with Spark "
        f"up to there, and explain the later stages alone. It follows {listing(known, 20)}."
    )
