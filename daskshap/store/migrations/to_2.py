"""Format 2 seals each record, has summaries for each model version, and stores every array of a
summary under its reducer's name.
"""

import re
from typing import Any

import numpy as np


def migrate(kind: str, record: dict[str, Any]) -> dict[str, Any]:
    if kind == "manifest":
        record["inputs"]["lost"] = []
        record["last_run"]["rows_dropped"] = 0
        state = record["state"]
        summaries = {role: state.pop(role, None) for role in ("summary", "reference")}
        state["versions"] = [{"number": 1, **summaries}]
    if kind == "summary":
        arrays, worst = {}, record.pop("worst")
        for name, array in record["arrays"].items():
            name = re.sub(r"^distributions\.", "tallies.", name)
            arrays[re.sub(r"^texts\.", "sample.texts.", name)] = array
        maxima = np.array([worst["additivity"], worst["library"], worst["nodes"]], np.float64)
        no_offset = np.zeros(len(arrays["sample.hashes"]))
        arrays["standard_errors.sums"] = np.zeros(2)
        rows, features = arrays["tallies.moments"][:, :1, 0], arrays["tallies.unseen"].shape[1]
        arrays["tallies.seen"] = rows.astype(np.int64).repeat(features, axis=1)
        record["arrays"] = arrays | {"worst.maxima": maxima, "sample.offset": no_offset}
    return record


def first_model(manifest: dict[str, Any], layout: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has no record of its model, so one is made of the manifest and a summary."""
    features = dict(zip(layout["features"], layout["labels"], strict=True))
    described = [key for key in manifest if key.startswith("model")]
    offset = manifest["settings"].get("explainer.offset")
    return {
        "version": 1,
        "settings": manifest["settings"],
        "description": {x: manifest[x] for x in (*described, "method", "game", "unit", "outputs")},
        "columns": dict.fromkeys([*features, *filter(None, [offset])], "any"),
        "layout": layout,
        "features": [
            {
                "name": name,
                "kind": "open" if own else "number",
                "labels": own or [],
                "element": None,
            }
            for name, own in features.items()
        ],
    }


def is_unsealed(stored: bytes) -> bool:
    """A record of format 1 is bare JSON, or an Arrow file, which ends as it starts."""
    return (
        stored.lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"{")
        or stored[:6] == stored[-6:] == b"ARROW1"
    )
