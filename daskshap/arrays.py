"""The name that annotations use for NumPy arrays; docstrings give their shapes."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
