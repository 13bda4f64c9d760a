"""False incidents on clean streams, and what becomes of faults that are put into them."""

import argparse
import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import xgboost

import daskshap
from benchmarks.measure import print_table
from benchmarks.streams import FAULTS, STREAMS

REFERENCE = {"day": 28, "week": 12}  # windows
DAYS = {"day": 1, "week": 7}
LASTS, EVERY = 3, 7  # windows of a fault, and from one fault to the next
PEER_WINDOWS = 12  # of each kind; it takes a second for each


class Fault(NamedTuple):
    window: int
    feature: str
    size: str
    segment: str | None


def trained(table: pd.DataFrame) -> daskshap.Explainer:
    features = table.drop(columns=["time", "target"])
    features = features.astype(
        {x: "category" for x in features if features[x].dtype.kind not in "if"}
    )
    matrix = xgboost.DMatrix(features, table["target"], enable_categorical=True)
    settings = {"objective": "binary:logistic", "max_depth": 5, "eta": 0.15}
    return daskshap.Explainer(xgboost.train(settings, matrix, 50))


def windowed(table: pd.DataFrame, window: str) -> tuple[pd.DataFrame, pd.Timestamp]:
    """Whole weeks, with each row's window as a number; and the first one's start."""
    start = table["time"].min().normalize() + pd.offsets.Week(weekday=0)
    days = (table["time"] - start).dt.days
    table = table.assign(window=days // DAYS[window])[days.between(0, days.max() // 7 * 7 - 1)]
    return table.astype(dict.fromkeys(table.select_dtypes("integer"), float)), start


def with_faults(table, window, by, rng) -> tuple[pd.DataFrame, list[Fault]]:
    table, faults = table.copy(), []
    features = [name for name in table if name not in ("time", "target", "window", by)]
    first = REFERENCE[window] + rng.integers(1, 4)
    order = np.resize(rng.permutation(features), 1000)
    for at, feature in zip(
        range(first, int(table["window"].max()) - LASTS, EVERY), order, strict=False
    ):
        size, rows = rng.choice(list(FAULTS)), table["window"].between(at, at + LASTS - 1)
        label = table[by].value_counts().index[rng.integers(2)] if rng.random() < 0.4 else None
        rows &= label is None or table[by] == label
        changes = FAULTS[size][table[feature].dtype.kind != "f"]
        table.loc[rows, feature] = changes[rng.integers(len(changes))](table.loc[rows, feature])
        faults.append(Fault(at, feature, size, label and f"{by}={label}"))
    return table, faults


def incidents(table, explainer, window, by, start) -> dict[str, pd.DataFrame]:
    """Under each kind of reference, with their windows as numbers."""
    summary, length = (
        daskshap.summarize(table, explainer, "time", window, by),
        pd.Timedelta(days=DAYS[window]),
    )
    references = {
        "fixed": (start, start + REFERENCE[window] * length),
        "rolling": REFERENCE[window],
    }
    found = {kind: summary.incidents(reference) for kind, reference in references.items()}
    for each in found.values():
        for end in ("first", "last"):
            each[end] = (each[f"{end}_window"].dt.tz_localize(None) - start) // length
    return found


def outcome(fault: Fault, found: pd.DataFrame) -> dict:
    """A fault is found if an incident of its feature opens while it lasts."""
    opened = found[found["first"].between(fault.window, fault.window + LASTS - 1)]
    own = opened[opened["feature"] == fault.feature].sort_values("first")
    if own.empty:
        return {"found": False, "first": False}
    return {
        "found": True,
        "first": opened.loc[opened["effect"].idxmax(), "feature"] == fault.feature,
        "delay": own["first"].iloc[0] - fault.window,
        "incidents": len(opened),
        "placed": own["segments"].iloc[0] == ([fault.segment] if fault.segment else []),
    }


def peer(python, clean, faulty, faults, window) -> dict:
    """Against the fixed reference, on some clean windows and on the first of some faults."""
    last, faults = int(clean["window"].max()), faults[:PEER_WINDOWS]
    quiet = np.unique(np.linspace(REFERENCE[window], last, PEER_WINDOWS).astype(int))
    parts = [
        clean[clean["window"] < REFERENCE[window]].assign(window=-1),
        clean[clean["window"].isin(quiet)],
        faulty[faulty["window"].isin([each.window for each in faults])].eval(
            "window = window + 1000"
        ),
    ]
    with TemporaryDirectory() as folder:
        pd.concat(parts).drop(columns=["time", "target"]).to_parquet(path := Path(folder, "rows"))
        script = Path(__file__).with_name("evidently_peer.py")
        found = json.loads(subprocess.check_output([python, "-W", "ignore", script, path]))
    named = [(each.feature, found[str(each.window + 1000)]) for each in faults]
    return {
        "Clean windows with drift": f"{sum(bool(found[str(at)]) for at in quiet)} of {len(quiet)}",
        "Faults named": f"{sum(feature in names for feature, names in named)} of {len(named)}",
        "Named first": f"{sum(names[:1] == [feature] for feature, names in named)} of {len(named)}",
    }


def measure(given):
    clean, faulty, peers = [], [], []
    for name, (make, steady, by) in STREAMS.items():
        if given.streams and not name.startswith(tuple(given.streams)):
            continue
        explainer = trained(make(0))
        for deal in range(given.first_deal, given.first_deal + given.deals):
            rng, stream = np.random.default_rng(deal), make(deal)
            for window in REFERENCE:
                table, start = windowed(stream, window)
                windows = table["window"].max() + 1 - REFERENCE[window]
                key = {"Stream": name, "Window": window}
                if steady or deal == given.first_deal:
                    for kind, found in incidents(table, explainer, window, by, start).items():
                        spans = {
                            at for x in found.itertuples() for at in range(x.first, x.last + 1)
                        }
                        counts = {"opening": found["first"].nunique(), "within": len(spans)}
                        clean.append(key | {"Reference": kind, "windows": windows, **counts})
                for _ in range(1 if window == "day" else 3):
                    changed, faults = with_faults(table, window, by, rng)
                    for kind, found in incidents(changed, explainer, window, by, start).items():
                        own = key | {"Reference": kind}
                        faulty += [own | {"Size": x.size} | outcome(x, found) for x in faults]
                if given.peer and deal == given.first_deal:
                    peers.append(key | peer(given.peer, table, changed, faults, window))
    return pd.DataFrame(clean), pd.DataFrame(faulty), peers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", nargs="*")
    parser.add_argument("--deals", type=int, default=4)
    parser.add_argument("--first-deal", type=int, default=100)
    parser.add_argument("--peer", metavar="PYTHON", help="one that has Evidently and pandas 2")
    clean, faulty, peers = measure(parser.parse_args())
    keys, percent = ["Stream", "Window", "Reference"], "{:.0%}".format
    sums, faults = clean.groupby(keys, sort=False).sum(), faulty.groupby(keys, sort=False)
    by_size = faulty.pivot_table("found", keys, "Size")[list(FAULTS)].map(percent)
    columns = {
        "Clean windows that open one": (sums["opening"] / sums["windows"]).map("{:.1%}".format),
        "That lie in one": (sums["within"] / sums["windows"]).map(percent),
        "Faults": faults.size(),
        "Found: large / medium / small": by_size.agg(" / ".join, axis=1),
        "Named first": (faults["first"].sum() / faults["found"].sum()).map(percent),
        "Segment right": faults["placed"].agg(lambda x: percent(x.dropna().astype(bool).mean())),
        "Delay": faults["delay"].mean().map("{:.2f}".format),
        "Incidents per fault": faults["incidents"].mean().map("{:.2f}".format),
    }
    print_table(pd.DataFrame(columns, sums.index).reset_index())
    if peers:
        print_table(peers)


if __name__ == "__main__":
    main()
