"""One column as a feature takes it: as numbers, or as the codes of its labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.errors import InputError, listing
from daskshap.models.nested import as_labels
from daskshap.models.schema import MISSING_TEXTS, Feature, Labels
from daskshap.models.tabular import is_numeric


def numbers(column: pa.Array, feature: Feature) -> Array:
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    if pa.types.is_dictionary(column.type) and feature.recognises:
        if not feature.recognises(tuple(column.dictionary.to_pylist())):
            raise _lost_labels(feature)
        column = column.indices
    elif pa.types.is_dictionary(column.type) and feature.kind != "code":
        column = column.dictionary_decode()
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string()).cast(pa.float64())  # the direct cast can be an ulp off
    if is_numeric(column.type):
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    if feature.kind == "ignored":
        return np.where(column.is_null(), np.nan, 0.0)
    if feature.kind == "code":
        raise _lost_labels(feature)
    held = pd.Series(column.drop_null().slice(0, 100_000).to_pylist(), dtype=object).astype(str)
    example = held[pd.to_numeric(held, errors="coerce").isna().argmax()]
    what = "text" if "string" in str(column.type) else f"{column.type} values"
    raise InputError(
        f"column {feature.name!r} holds {what} such as {example!r}, but the model expects numbers "
        "there. Convert it as in training."
    )


def _lost_labels(feature: Feature) -> InputError:
    plain = "" if feature.kind == "code" else " If it was trained on plain numbers, give those."
    return InputError(
        f"column {feature.name!r} holds labels, but the model does not store which label has which "
        f"code. List them in training order: categories = {{{feature.name} = [...]}}.{plain}"
    )


def codes_of_column(column: pa.Array, feature: Feature) -> tuple[Array, Labels]:
    if column.null_count == len(column):
        return np.full(len(column), np.nan), ()
    column = as_labels(column, feature.name)
    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    codes, extras = codes_of_labels(encoded.dictionary.to_pylist(), feature)
    indices = encoded.indices.cast(pa.int64()).fill_null(len(codes)).to_numpy()
    return np.append(codes, np.nan)[indices], extras


def codes_of_labels(found: Sequence[Any], feature: Feature) -> tuple[Array, Labels]:
    extras: dict[Any, int] = {}
    codes = np.full(len(found), np.nan)
    for at, label in enumerate(found):
        if label is not None and label == label:
            if feature.respell and label not in feature.codes:
                label = feature.respell(label)
            code = feature.codes.get(label)
            if code is None and _spells_missing(label, feature):
                continue
            if code is None:
                label = _comparable(label, feature)
                code = feature.codes.get(label)
            if code is None:
                code = extras.setdefault(label, len(feature.labels) + len(extras))
            codes[at] = code
    return codes, tuple(extras)


def _spells_missing(label: Any, feature: Feature) -> bool:
    """Among labels that are text, NA may be one. Among others it cannot."""
    other_kind = isinstance(label, str) and bool(feature.labels) and not feature.textual
    return other_kind and label.strip().lower() in MISSING_TEXTS


def _comparable(label: Any, feature: Feature) -> Any:
    """The label as text or as a number, whichever the feature's own are."""
    if not feature.labels or isinstance(label, str) == feature.textual:
        return label
    if not feature.textual and not isinstance(feature.labels[0], int | float):
        return label
    if not feature.textual:
        number = pd.to_numeric({"true": 1, "false": 0}.get(label.lower(), label), errors="coerce")
        if number == number:
            return np.asarray(number).item()
    elif any(not isinstance(key, str) for key in feature.codes) or str(label) in feature.codes:
        return str(label)
    raise InputError(
        f"column {feature.name!r} holds {label!r}, but the model's categories are "
        f"{'text' if feature.textual else 'numbers'}: {listing(feature.labels, 4)}. "
        "Give the labels that it was trained on."
    )
