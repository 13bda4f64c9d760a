"""The columns that a model expects."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import pandas as pd

from daskshap.errors import InputError, listing, suggestion

Labels = tuple[Any, ...]
Shape = Literal["array", "frame", "column", "records"]

LEFT_OUT = -0.0  # for a model that gets sparse matrices back: its sign tells it from a stored zero
MISSING_TEXTS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", r"\n"]  # in lower case


@dataclass(frozen=True)
class Feature:
    """One input column. Its kind says what the data may hold:

    - `number`: numbers.
    - `label`: labels; the model knows those in `labels`, by position, and any other is unseen.
    - `open`: labels, of which the model keeps no list. `labels` has those met so far.
    - `code`: category codes, because the model has lost its labels.
    - `any`: numbers, unless a background shows labels.
    - `ignored`: anything, because a pipeline drops it.
    """

    name: str
    kind: Literal["number", "label", "open", "code", "any", "ignored"] = "number"
    labels: Labels = ()
    dtype: Any = None  # in which the model receives it; Arrow's, for lists and structs
    null: Any = math.nan  # how the model spells a missing label
    nullable: bool = True
    # Where the model has lost its labels: whether a category column's are those of training.
    recognises: Callable[[Labels], bool] | None = None
    as_category: bool = False  # whether its library takes it only as a pandas category
    respell: Callable[[Any], Any] | None = None  # a label, as its library would have stored it
    fills_by_type: bool = False  # whether a gap among integers is filled otherwise than in floats
    element: tuple[str, int] | None = None  # its vector column and its place there, if it has one

    @property
    def categorical(self) -> bool:
        return self.kind in ("label", "open")

    @cached_property
    def codes(self) -> dict[Any, int]:
        """The code of each label, also as text or as a number: files differ in which they store."""
        codes: dict[Any, int] = {}
        for code, label in enumerate(self.labels):
            if not isinstance(label, str):
                codes[str(label)] = code
            elif label.isascii() and label.removeprefix("-").isdigit() and str(int(label)) == label:
                codes[int(label)] = code
        return codes | {label: code for code, label in enumerate(self.labels)}

    @cached_property
    def textual(self) -> bool:
        return any(isinstance(label, str) for label in self.labels)


def elements(column: str, width: int) -> list[Feature]:
    """The features in a vector column, under the names that Spark gives them."""
    return [Feature(f"{column}_{at}", element=(column, at)) for at in range(width)]


def labelled(name: str, labels: Iterable[Any]) -> Feature:
    """A feature with a library's list of labels, which may end in its missing value."""
    listed = pd.Series(list(labels), dtype=object)
    known = tuple(getattr(label, "item", lambda each=label: each)() for label in listed.dropna())
    return Feature(name, "label", known, null=None if None in list(listed) else math.nan)


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]
    named: bool = True  # else the names are made up, and columns bind by position
    absent: float = 0.0  # what a cell left out of a sparse matrix means; or LEFT_OUT
    missing: float | None = None  # a number that stands for a missing value
    takes: Shape = "array"  # where the model has no record of its columns
    arrays_hold_codes: bool = False  # rather than labels
    sklearn_rules: bool = False  # "12" is a number, and a table of sparse columns is a matrix
    integer_arrays: str = "float64"  # the type that the library casts them to

    @classmethod
    def of(cls, names: Iterable[Any] | None, count: int, **settings: Any) -> Schema:
        """Numeric features with the model's names, if it has any."""
        given = [] if names is None else [str(name) for name in names]
        features = tuple(Feature(name) for name in given or (f"f{index}" for index in range(count)))
        return cls(features, bool(given), **settings)

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    def stored_as(self, columns: Collection[str]) -> list[str]:
        """The columns to read of a table that has these: a vector stands for its elements."""
        names = (
            each.element[0] if each.element and each.name not in columns else each.name
            for each in self.features
        )
        return list(dict.fromkeys(names))

    def updated(self, changes: Mapping[int, Feature]) -> Schema:
        features = (changes.get(index, feature) for index, feature in enumerate(self.features))
        return replace(self, features=tuple(features))

    def called(self, names: Sequence[str] | None) -> Schema:
        """With the names in the option `features`, unless they only repeat the model's own."""
        own = (sorted(self.names), sorted(self.stored_as(())))
        return self if not names or (self.named and sorted(names) in own) else self.renamed(names)

    def renamed(self, names: Sequence[str]) -> Schema:
        """One name for several features is that of a vector column."""
        if len(names) == 1 < len(self.features):
            pairs = zip(self.features, elements(names[0], len(self.features)), strict=True)
            whole = (replace(old, name=new.name, element=new.element) for old, new in pairs)
            return replace(self, features=tuple(whole), named=True)
        if len(names) != len(self.features) or len(set(names)) != len(names):
            raise InputError(
                f"features lists {len(set(names))} distinct columns ({listing(names)}), but the "
                f"model takes {len(self.features)}. List each once, in training order."
            )
        features = (replace(old, name=new) for old, new in zip(self.features, names, strict=True))
        return replace(self, features=tuple(features), named=True)


def find_columns(wanted: Sequence[str], columns: Sequence[str], role: str) -> list[int]:
    """The position of each wanted name, overlooking case and spaces where that is unambiguous."""
    exact = _positions(columns, str)
    if all(len(exact.get(name, ())) == 1 for name in wanted):
        return [exact[name][0] for name in wanted]
    spellings = [(_positions(columns, key), key) for key in (_spaced, _trimmed, _loosely)]
    asked = set(wanted)
    found, missing = [], []
    for name in wanted:
        matches = exact.get(name, [])
        for places, key in spellings:
            matches = matches or [
                at for at in places.get(key(name), []) if columns[at] not in asked
            ]
        if len(matches) > 1:
            raise InputError(
                f"{role} {name!r} matches several columns: "
                f"{listing(columns[at] for at in matches)}. Rename or drop all but one."
            )
        found += matches
        missing += [] if matches else [name]
    if missing:
        spare_names = [column for column in columns if column not in asked]
        hint = suggestion(missing[0], spare_names) or f" The columns are {listing(columns, 30)}."
        index = " A pandas index needs reset_index() first." if role.startswith("keep") else ""
        raise InputError(f"there is no column for {role} {listing(missing)}.{hint}{index}")
    return found


def place_of(name: str, known: list[str], what: str) -> int:
    """Of a feature or the like, also under the spelling that a library has changed."""
    name = str(name)
    alike = [at for at, each in enumerate(known) if _spaced(each) == _spaced(name)]
    if name in known or len(alike) == 1:
        return known.index(name) if name in known else alike[0]
    choices = f"{suggestion(name, known)} There are {listing(known, 20)}."
    raise InputError(f"there is no {what} {name!r}.{choices}")


def _spaced(name: str) -> str:
    """XGBoost joins the levels of a name with spaces; LightGBM stores underscores for spaces."""
    if name.startswith("(") and name.endswith(")"):
        name = " ".join(re.sub(r"^(['\"])(.*)\1$", r"\2", each) for each in name[1:-1].split(", "))
    return name.replace(" ", "_")


def _trimmed(name: str) -> str:
    return _spaced(name.strip())


def _loosely(name: str) -> str:
    return _trimmed(name).casefold()


def _positions(names: Sequence[str], key: Callable[[str], str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        positions.setdefault(key(name), []).append(at)
    return positions
