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
    if kind == "ledger":
        record["hashes_footers"] = True
        for file in record["files"].values():
            file["stamp"] = ""  # so that it is inspected again, for the types of its partition keys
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
