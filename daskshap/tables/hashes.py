"""A hash of each row's content, which is the same whatever types a file stores it in.

So 7, 7.0 and "7" are one value, and null and NaN are one too.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskshap.arrays import Array
from daskshap.kernels.contents import add_words, float_words, text_words
from daskshap.kernels.hashing import scrambled

# Only as a number would be printed: "007" and "1.10" are names.
_INTEGER = r"^(0|-?[1-9]\d{0,18})$"
_FRACTION = r"^-?(0|[1-9]\d*)\.\d*[1-9]$"
_LARGEST = str(2**63 - 1)
_EXACT_DIGITS = 19  # characters; two longer fractions could be the same float


def row_hashes(table: pa.Table, names: Iterable[str]) -> Array:
    """The order of the columns does not matter."""
    hashes = np.zeros(len(table), np.uint64)
    for name in names if len(table) else ():
        _add(table[name].combine_chunks(), name, hashes)
    return hashes


def number_of(text: str) -> int:
    """A positive one that fits into 63 bits."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 1 | 1


def _add(column: pa.Array, name: str, hashes: Array) -> None:
    words, present = _words(column)
    add_words(_read_only(words), _read_only(present), np.uint64(number_of(name)), hashes)


def _words(column: pa.Array) -> tuple[Array, Array]:
    """One for each value, and whether there is a value."""
    kind = column.type
    if column.null_count == len(column):
        return np.zeros(len(column), np.uint64), np.zeros(len(column), bool)
    if isinstance(column, pa.ExtensionArray):
        return _words(column.storage)
    if pa.types.is_floating(kind):
        return _of_floats(column.cast(pa.float64()).to_numpy(zero_copy_only=False))
    present = np.asarray(column.is_valid()) if column.null_count else np.ones(len(column), bool)
    if pa.types.is_dictionary(kind):
        words, known = _words(column.dictionary)
        codes = column.indices.fill_null(0).to_numpy()
        return words[codes], present & known[codes]
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return _of_integers(column), present
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        moments = column.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False)
        return _of_integers(moments), present
    if pa.types.is_nested(kind):
        return _of_nested(column), present
    if pa.types.is_decimal(kind) and kind.scale > 0:
        column = pc.replace_substring_regex(column.cast(pa.string()), r"\.?0+$", "")
    if "binary" in str(kind):
        return _of_bytes(column), present
    encoded = column.cast(pa.string()).dictionary_encode()
    return _of_texts(encoded.dictionary)[encoded.indices.fill_null(0).to_numpy()], present


def _of_integers(column: pa.Array) -> Array:
    return np.asarray(column.cast(pa.int64(), safe=False).fill_null(0)).view(np.uint64)


def _of_floats(numbers: Array) -> tuple[Array, Array]:
    words = np.empty(len(numbers), np.uint64)
    float_words(_read_only(numbers), _read_only(numbers.view(np.uint64)), words)
    return words, ~np.isnan(numbers)


def _of_bytes(column: pa.Array) -> Array:
    column = column.cast(pa.large_binary())
    _, offsets, content = column.buffers()
    starts = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
    words = np.empty(len(column), np.uint64)
    text_words(_read_only(starts), _read_only(np.frombuffer(content or b"", np.uint8)), words)
    return words


def _of_texts(texts: pa.Array) -> Array:
    """A column of a CSV file is text as soon as one of its values is no number."""
    words, length = _of_bytes(texts), np.asarray(pc.binary_length(texts))
    integer = np.asarray(pc.match_substring_regex(texts, _INTEGER))
    digits = pc.utf8_lpad(pc.utf8_ltrim(texts, "-"), len(_LARGEST), "0")
    integer = integer & np.asarray(pc.less_equal(digits, _LARGEST))
    words[integer] = _of_integers(texts.filter(integer))
    fraction = np.asarray(pc.match_substring_regex(texts, _FRACTION)) & (length <= _EXACT_DIGITS)
    words[fraction] = _of_floats(np.asarray(texts.filter(fraction).cast(pa.float64())))[0]
    return words


def _of_nested(column: Any) -> Array:
    words = np.zeros(len(column), np.uint64)
    if pa.types.is_struct(column.type):
        for field, values in zip(column.type, column.flatten(), strict=True):
            _add(values, field.name, words)
        return words
    if pa.types.is_map(column.type):
        column = column.cast(pa.list_(pa.struct([column.type.key_field, column.type.item_field])))
    lengths = np.asarray(pc.list_value_length(column).fill_null(0), np.int64)
    owners = np.repeat(np.arange(len(column)), lengths)
    places = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
    elements = np.zeros(len(owners), np.uint64)
    _add(column.flatten(), "element", elements)
    np.add.at(words, owners, scrambled(elements + places.astype(np.uint64) + np.uint64(1)))
    return words


def _read_only(array: Array) -> Array:
    """Arrow's arrays are, and Numba would compile a second variant for those that are not."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
