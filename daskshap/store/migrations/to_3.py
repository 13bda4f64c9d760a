"""Format 3 knows stored rows by their content, and a model by a fingerprint of all of it.

The pieces of format 2 become parts without an index, which the next run makes. Until that run
commits, the folder is a whole one of format 2.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from daskshap.errors import without_credentials
from daskshap.kernels import profiles
from daskshap.kernels.histograms import COUNT
from daskshap.reducers.glimpses import Glimpses

_ROWS = b"rows\n"
_LASTING = ("types", "text_keys", "serial", "is_delta", "spelling", "columns", "unlabelled")


def migrate(kind: str, record: dict[str, Any]) -> dict[str, Any]:
    if kind == "manifest":
        for model in [record, *record.get("models", [])]:
            _describe_anew(model, record["outputs"])
        record["inputs"]["path"] = without_credentials(record["inputs"]["path"])
        record["bins"] = {name: [] for name in record["settings"].get("reduce.by", [])}
        record["settings"] = _binding(record["settings"])
        record["last_run"]["rows_retained"] = None
        del record["state"]["generation"]
    if kind == "ledger":
        models = record.get("models", [])
        for model in models:
            _describe_anew(model["description"], model["layout"]["outputs"])
            model["settings"] = _binding(model["settings"])
        lost, gone = set(record.get("lost", [])), set(record.get("gone", []))
        parts = [_part(x, record["files"][x["file"]], lost, gone) for x in record["pieces"]]
        lasting = {key: record[key] for key in _LASTING if key in record}
        stamps = {name.rpartition("/")[2]: own for name, own in record.get("stamps", {}).items()}
        return lasting | {"models": models, "parts": parts, "stamps": stamps}
    if kind == "summary":
        record["arrays"]["worst.flags"] = np.zeros(1, np.int64)
        _add_empty_profiles(record["arrays"])
        _add_weights(record["arrays"])
    return record


def stored_rows(content: bytes) -> pa.Table | None:
    """A tiny piece of format 2 has its input rows in place of a summary."""
    if not content.startswith(_ROWS):
        return None
    packed = pa.CompressedInputStream(pa.BufferReader(content.removeprefix(_ROWS)), "zstd")
    return pa.ipc.open_stream(packed).read_all()


def _add_empty_profiles(arrays: dict[str, Any]) -> None:
    cells, features = arrays["tallies.seen"].shape
    arrays["tallies.profiles"] = np.zeros((cells, features, profiles.WIDTH))
    none = Glimpses.none(features)
    arrays |= {f"{none.name}.{field}": getattr(none, field) for field in none.schema}


def _add_weights(arrays: dict[str, Any]) -> None:
    counted = arrays["tallies.moments"][..., COUNT].max(axis=1)
    rows = np.maximum(arrays["tallies.seen"].max(axis=1), counted)
    arrays["tallies.sizes"] = rows[:, None].repeat(3, axis=1)
    if "sample.hashes" in arrays:
        arrays["sample.weights"] = np.ones(len(arrays["sample.hashes"]))
    if "interactions.rows" in arrays:
        arrays["interactions.weights"] = arrays["interactions.rows"].astype(float)


def _part(
    piece: dict[str, Any], file: dict[str, Any], lost: set[str], gone: set[str]
) -> dict[str, Any]:
    state = "lost" if piece["key"] in lost else "own"
    values = {"name": piece["values"], "rows": piece["rows"], "state": state}
    origin = {
        "stamp": file["stamp"],
        "dialect": file["dialect"],
        "readings": file["readings"],
        "labels": file.get("labels"),
        "period": file["clip"],
    }
    return {
        "key": piece["key"],
        "model": piece.get("model", 1),
        "rows": piece["rows"],
        "homes": [{"id": 0, "name": piece["file"], "has_rows": piece["file"] not in gone}],
        "values": [values] if piece["values"] else [],
        "summary": f"_state/pieces/{piece['key']}",
        "index": None,
        "origin": None if piece.get("stale") else origin,
    }


def _binding(settings: dict[str, Any]) -> dict[str, Any]:
    """Without those that may now change from run to run."""
    free = ("reduce.", "reasons.names")
    return {key: value for key, value in settings.items() if not key.startswith(free)}


def _describe_anew(model: dict[str, Any], outputs: list[str]) -> None:
    """Its fingerprint left too much out to be compared with. Its hash was that of its file."""
    model["model_fingerprint"] = None
    model["model_file"] = model["model_hash"]
    model["model_software"] = {"daskshap": "0.1.0"}
    model["model_source"] = model["model_source"] and without_credentials(model["model_source"])
    model["outputs"] = outputs
