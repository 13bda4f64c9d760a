"""A fitted model, and what the place that it came from says about it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Source:
    fitted: Any
    content: bytes | None = None  # what identifies it, if it was stored
    signature: dict[str, Any] = field(default_factory=dict)  # NumPy's type for each input column
    notes: dict[str, Any] = field(default_factory=dict)  # for the manifest
