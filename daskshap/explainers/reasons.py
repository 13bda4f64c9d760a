"""Each row's reasons: its largest values, in the user's words, with the inputs behind them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskshap.arrays import Array
from daskshap.config.options import Reasons
from daskshap.explainers.players import Players
from daskshap.kernels.ranking import largest
from daskshap.models.rows import Rows
from daskshap.models.schema import find_columns

_SIGNS = {"up": 1, "down": -1, "both": 0}


@dataclass(frozen=True)
class Reasoner:
    settings: Reasons
    texts: list[str]  # for each player
    features: Array  # each player's, or -1 for a group

    @classmethod
    def of(cls, settings: Reasons, players: Players) -> Self:
        places = find_columns(list(settings.names), players.names, "the reasons' name")
        worded = dict(zip(places, settings.names.values(), strict=True))
        texts = [worded.get(at, name) for at, name in enumerate(players.names)]
        return cls(settings, texts, players.sole_features())

    def columns(self, values: Array, rows: Rows) -> dict[str, pa.Array]:
        """For (outputs, players, rows), with one line per row and output."""
        outputs, top = len(values), self.settings.top
        by_line = np.ascontiguousarray(values.transpose(1, 2, 0)).reshape(len(self.texts), -1)
        players, found = ranked(by_line, self.settings)
        row_of = np.arange(len(rows)).repeat(outputs)
        features = np.append(self.features, -1)[players]
        inputs, codes = _spelt(rows, features, rows.columns[features, row_of])
        names, columns = pa.array(self.texts, pa.string()), {}
        for rank in range(top):
            columns[f"reason_{rank + 1}"] = names.take(_nullable(players[rank], players[rank]))
            columns[f"reason_{rank + 1}_phi"] = _nullable(found[rank], players[rank])
            columns[f"reason_{rank + 1}_value"] = inputs.take(_nullable(codes[rank], codes[rank]))
        return columns


def ranked(values: Array, settings: Reasons) -> tuple[Array, Array]:
    """The players and values of each line's reasons, as for `largest`."""
    return largest(values, settings.top, _SIGNS[settings.direction])


def input_text(rows: Rows, feature: int, row: int) -> str | None:
    """One input, as a reason spells it."""
    number, spelling = rows.columns[feature, row], _spelling(rows, feature)
    if np.isnan(number):
        return None
    if isinstance(spelling, int):
        return _label_text(rows.labels(feature)[int(number)])
    return str(_number_texts(pa.array([float(number)]), spelling)[0].as_py())


def _nullable(array: Array, places: Array) -> pa.Array:
    absent = places < 0
    return pa.array(array, mask=absent if absent.any() else None)


def _spelt(rows: Rows, features: Array, numbers: Array) -> tuple[pa.Array, Array]:
    """Texts, and each input's place among them: -1 if it is missing. Each is spelt only once."""
    codes, texts = np.full(numbers.shape, -1, np.int32), [pa.array([], pa.string())]
    spellings = [_spelling(rows, at) for at in range(len(rows.columns))]
    kinds = {spelling: at for at, spelling in enumerate(dict.fromkeys(spellings))}
    kind_of = np.array([*map(kinds.get, spellings), -1], np.int16)[features]
    kind_of[np.isnan(numbers)] = -1
    for spelling, kind in kinds.items():
        chosen = np.flatnonzero(kind_of == kind)
        own = numbers.take(chosen)
        if isinstance(spelling, int):
            spelt = pa.array(map(_label_text, rows.labels(spelling)), pa.string())
        else:
            distinct = pa.array(own).dictionary_encode()
            spelt, own = _number_texts(distinct.dictionary, spelling), distinct.indices.to_numpy()
        codes.put(chosen, own + sum(map(len, texts)))
        texts.append(spelt)
    return pa.concat_arrays(texts), codes


def _spelling(rows: Rows, feature: int) -> int | str:
    """The feature itself if it has labels, or else the type that its numbers came in."""
    if rows.schema.features[feature].categorical:
        return feature
    narrow = rows.narrow.get(feature)
    return narrow.name if narrow is not None and narrow.name in ("bool", "float32") else "float64"


def _label_text(label: Any) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def _number_texts(numbers: pa.Array, kind: str) -> pa.Array:
    """The shortest that reads back the same to 15 digits; whole numbers in full."""
    plain = numbers.to_numpy()
    tidy = pa.array(_to_15_digits(plain)) if kind == "float64" else numbers
    texts = tidy.cast(kind, safe=False).cast(pa.string())
    long = (np.abs(plain) >= 1e9) & (np.abs(plain) <= 2**53) & (plain == np.trunc(plain))
    if not long.any():
        return texts
    return pc.replace_with_mask(texts, long, pa.array(plain[long].astype(int)).cast("string"))


def _to_15_digits(numbers: Array) -> Array:
    """Further digits are what arithmetic left behind, as in 29.920279999999998."""
    with np.errstate(all="ignore"):
        decimals = 14 - np.floor(np.log10(np.abs(numbers)))
        scale = np.round(10.0 ** decimals.clip(0, 22))  # these are exact
        return np.where(
            (decimals > 0) & (decimals <= 22), np.round(numbers * scale) / scale, numbers
        )
