"""The columns that Evidently and GATE name in some windows. They need a Python of their own.

The table has clean windows, and faulty ones whose numbers are FAULTY more than their places.
The answer is JSON: for each peer and window, the columns that it alerts on, the worst first.
"""

import json
import sys

import gate
import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset

FAULTY = 10_000


def by_evidently(rows: pd.DataFrame, reference: pd.DataFrame) -> list[str]:
    """Under its defaults, against the first windows."""
    empty = [name for name in rows if rows[name].isna().all()]  # which it refuses, so they count
    kept = [x for x in rows if x not in (*empty, "window") and reference[x].notna().any()]
    metrics = Report([DataDriftPreset()]).run(rows[kept], reference[kept]).dict()["metrics"]
    excess = {}
    for metric in (each for each in metrics if "column" in each["config"]):
        settings, value = metric["config"], metric["value"]
        ratio = value / settings["threshold"]
        excess[settings["column"]] = (
            1 / max(ratio, 1e-300) if "p_value" in settings["method"] else ratio
        )
    return empty + sorted((x for x in excess if excess[x] >= 1), key=lambda x: -excess[x])


def by_gate(rows: pd.DataFrame, earlier: pd.DataFrame) -> list[str]:
    """Against the windows before. Its clustering of wide tables, by a language model, is off."""
    columns = list(rows.columns.drop("window"))
    *before, now = gate.summarize(pd.concat([earlier, rows]), columns, partition_key="window")
    found = gate.detect_drift(now, before, cluster=False)
    return list(found.drifted_columns().index) if found.is_drifted else []


def main(path: str, history: str, *wanted: str) -> None:
    table, found = pd.read_parquet(path), {"Evidently": {}, "GATE": {}}
    for window in map(int, wanted):
        rows, place = table[table["window"] == window], window % FAULTY
        earlier = table[table["window"].between(place - int(history), place - 1)]
        found["Evidently"][window] = by_evidently(rows, table[table["window"] < int(history)])
        found["GATE"][window] = by_gate(rows, earlier)
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
