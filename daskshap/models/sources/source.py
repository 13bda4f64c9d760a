"""A fitted model, and what the place that it came from says about it."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

from daskshap.models.schema import Feature


@dataclass(frozen=True)
class Source:
    fitted: Any
    content: bytes | None = None  # of its files, if it was stored
    signature: dict[str, Feature] = field(default_factory=dict)  # its input columns
    notes: dict[str, Any] = field(default_factory=dict)  # for the manifest
    settings: str = ""  # that it was stored with, and that its predictions may depend on
    is_code: bool = False  # whether the content is a module, which may read weights from anywhere

    @property
    def digest(self) -> str | None:
        return None if self.content is None else hashlib.sha256(self.content).hexdigest()
