"""A row is known by its content, however a file stores it."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daskshap.tables.hashes import row_hashes


def hashes(column):
    return row_hashes(pa.table({"x": column}), ["x"]).tolist()


@given(st.lists(st.none() | st.integers(-(2**24), 2**24), min_size=1))
def test_whole_numbers_in_any_type(numbers):
    column = pa.array(numbers, pa.int64())
    kinds = [pa.int32(), pa.float32(), pa.float64(), pa.string(), pa.decimal128(22, 2)]
    for other in [*map(column.cast, kinds), column.cast(pa.string()).dictionary_encode()]:
        assert hashes(other) == hashes(column)
    assert len(set(hashes(column))) == len(set(numbers))


@pytest.mark.parametrize(
    "columns",
    [
        ([1.5, None], [1.5, np.nan], ["1.5", None], [Decimal("1.50"), None]),
        ([0.0], [-0.0], [0]),
        ([pd.Timestamp("2024-03-04", tz="UTC")], [pd.Timestamp("2024-03-04 01:00", tz="CET")]),
        (pa.array(["a", "é"]), pa.array(["x", "a", "é"], pa.large_string())[1:]),
    ],
)
def test_equal_values(columns):
    assert len({tuple(hashes(column)) for column in columns}) == 1


@pytest.mark.parametrize(
    "column",
    [["7", "007", "7.0", "", None], [2**60, 2**60 + 1, 0, None], [[1, 2], [2, 1], [1], [], None]],
)
def test_different_values(column):
    assert len(set(hashes(column))) == len(column)


def test_a_value_belongs_to_its_column_wherever_that_stands():
    table = pa.table({"a": [1, 2], "b": [2, 1]})
    found = row_hashes(table, ["a", "b"]).tolist()
    assert found[0] != found[1] and found == row_hashes(table, ["b", "a"]).tolist()
