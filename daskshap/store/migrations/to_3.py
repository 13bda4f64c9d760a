"""Format 3 has a fingerprint of the whole model, says what was checked, and holds no token."""

from typing import Any

import numpy as np

from daskshap.errors import without_credentials


def migrate(kind: str, record: dict[str, Any]) -> dict[str, Any]:
    if kind == "manifest":
        for model in [record, *record.get("models", [])]:
            _describe_anew(model, record["outputs"])
        record["inputs"]["path"] = without_credentials(record["inputs"]["path"])
    if kind == "ledger":
        for model in record.get("models", []):
            _describe_anew(model["description"], model["layout"]["outputs"])
    if kind == "summary":
        record["arrays"]["worst.flags"] = np.zeros(1, np.int64)
    return record


def _describe_anew(model: dict[str, Any], outputs: list[str]) -> None:
    """Its fingerprint left too much out to be compared with. Its hash was that of its file."""
    model["model_fingerprint"] = None
    model["model_file"] = model["model_hash"]
    model["model_software"] = {"daskshap": "0.1.0"}
    model["model_source"] = model["model_source"] and without_credentials(model["model_source"])
    model["outputs"] = outputs
