"""False breaks on clean streams, and what becomes of faults that are put into them."""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import xgboost

import daskshap
from benchmarks import faults as planting
from benchmarks.faults import LASTS, OF_COLUMNS, OF_TABLES, Fault
from benchmarks.measure import print_table
from benchmarks.streams import STREAMS

FIRST = {"day": 28, "week": 8}  # windows before any fault
DAYS = {"day": 1, "week": 7}
PEER_WINDOWS = 5  # clean ones, and as many faulty ones; a peer takes seconds for each
FAULTY = 10_000
PREDICTED = 0.5  # the share of a column's variance within windows that the others must explain


class Trial(NamedTuple):
    stream: str
    window: str
    start: pd.Timestamp
    table: pd.DataFrame
    faults: list[Fault] | None  # None for the clean stream


def features_of(table: pd.DataFrame) -> pd.DataFrame:
    features = table.drop(columns=["time", "target", "window"], errors="ignore")
    return features.astype({x: "category" for x in features if features[x].dtype.kind not in "if"})


def trained(table: pd.DataFrame) -> daskshap.Explainer:
    table = table.sample(min(len(table), 100_000), random_state=0)
    matrix = xgboost.DMatrix(features_of(table), table["target"], enable_categorical=True)
    settings = {"objective": "binary:logistic", "max_depth": 5, "eta": 0.15}
    return daskshap.Explainer(xgboost.train(settings, matrix, 50))


def windowed(table: pd.DataFrame, window: str) -> tuple[pd.DataFrame, pd.Timestamp]:
    """Whole weeks, with each row's window as a number; and the first one's start."""
    start = table["time"].min().normalize() + pd.offsets.Week(weekday=0)
    days = (table["time"] - start).dt.days
    table = table.assign(window=days // DAYS[window])[days.between(0, days.max() // 7 * 7 - 1)]
    return table.astype(dict.fromkeys(table.select_dtypes("integer"), float)), start


def predicted_by_others(table: pd.DataFrame) -> list[str]:
    """Those whose variance within windows boosted trees on the others mostly explain."""
    rows = table.sample(min(len(table), 30_000), random_state=0).reset_index(drop=True)
    features, found, half = features_of(rows), [], len(rows) // 2
    for name, column in features.items():
        if column.dtype == "category":  # then its commonest label is to be predicted
            column = (column == column.mode()[0]).astype(float)
        column = np.arcsinh(column.fillna(column.median()))
        column -= column.groupby(rows["window"]).transform("mean")
        others = features.drop(columns=name)
        model = xgboost.XGBRegressor(n_estimators=40, enable_categorical=True)
        error = column[half:] - model.fit(others[:half], column[:half]).predict(others[half:])
        if (error**2).mean() < (1 - PREDICTED) * (column**2).mean():
            found.append(name)
    return found


def trials(name: str, stream: pd.DataFrame, deals: range) -> Iterator[Trial]:
    by, features = STREAMS[name].by, list(features_of(stream))
    for window, first in FIRST.items():
        table, start = windowed(stream, window)
        yield Trial(name, window, start, table, None)
        related = predicted_by_others(table)
        for deal in deals:
            rng = np.random.default_rng(deal)
            for _ in range(DAYS[window] // 3 + 1):  # weekly windows leave room for fewer faults
                for planted in (
                    planting.in_columns(table, features, by, first, rng),
                    planting.in_columns(table, features, by, first, rng),
                    planting.shuffled(table, related, first, rng),
                    planting.in_table(table, by, first, rng),
                ):
                    if planted[1]:
                        yield Trial(name, window, start, *planted)


def numbered(incidents: pd.DataFrame, trial: Trial) -> pd.DataFrame:
    """Those that page, with their windows as numbers."""
    found, length = incidents[incidents["pages"]], pd.Timedelta(days=DAYS[trial.window])
    ends = {x: found[f"{x}_window"].dt.tz_localize(None) for x in ("first", "last")}
    return found.assign(**{x: (times - trial.start) // length for x, times in ends.items()})


def outcome(fault: Fault, found: pd.DataFrame) -> dict:
    """A fault is found if an incident that names its feature opens while it lasts."""
    opened = found[found["first"].between(fault.window, fault.window + LASTS - 1)]
    named = opened["features"].map(lambda names: fault.feature in names).astype(bool)
    own = opened[named if fault.feature else opened["kind"] == "table"].sort_values("first")
    if own.empty:
        return {"size": fault.size, "found": False}
    return {
        "size": fault.size,
        "found": True,
        "at once": own["first"].iloc[0] == fault.window,
        "named": fault.feature is None or own["feature"].iloc[0] == fault.feature,
        "placed": fault.feature is None
        or own["segments"].iloc[0] == [*filter(None, [fault.segment])],
        "ends": own["last"].iloc[0] == fault.window + LASTS - 1,
    }


def lines_of(trial: Trial, incidents: pd.DataFrame) -> list[dict]:
    found, key = numbered(incidents, trial), {"Stream": trial.stream, "Window": trial.window}
    if trial.faults is not None:
        return [key | outcome(fault, found) for fault in trial.faults]
    lines = []
    for at in range(int(trial.table["window"].max()) + 1):
        line = key | {"size": "clean"}
        for kind in ("break", "table"):
            own = found[found["kind"] == kind]
            line[f"opens {kind}"] = (own["first"] == at).any()
            line[f"in {kind}"] = ((own["first"] <= at) & (at <= own["last"])).any()
        lines.append(line)
    return lines


def against_peers(python: str, clean: Trial, faulty: Trial, ours: list[pd.DataFrame]) -> list[dict]:
    """In some clean windows, and in the first of some faults. `ours` are the two's incidents."""
    first, faults = FIRST[clean.window], faulty.faults[:PEER_WINDOWS]
    present = np.unique(clean.table["window"])
    quiet = np.quantile(present[present >= first], np.linspace(0, 1, PEER_WINDOWS), method="lower")
    rows = faulty.table[faulty.table["window"].isin([each.window for each in faults])]
    table = pd.concat([clean.table, rows.assign(window=rows["window"] + FAULTY)])
    table = table.drop(columns=["time", "target"]).astype({"window": int})
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "str"))
    wanted = dict.fromkeys(map(int, quiet)) | {x.window + FAULTY: x.feature for x in faults}
    wanted = {at: feature for at, feature in wanted.items() if (table["window"] == at).any()}
    with TemporaryDirectory() as folder:
        table.to_parquet(path := Path(folder, "rows"), index=False)
        script = Path(__file__).with_name("monitor_peers.py")
        command = [python, "-W", "ignore", "-P", script, path, *map(str, [first, *wanted])]
        found = json.loads(subprocess.check_output(command))
    own = [numbered(each, clean).query("kind == 'break'") for each in ours]
    found["daskshap"] = {
        str(at): [
            x
            for each in own[at >= FAULTY].itertuples()
            if each.first <= at % FAULTY <= each.last
            for x in each.features
        ]
        for at in wanted
    }
    return [
        {"Monitor": monitor, "is_clean": feature is None, "alerts": bool(named[str(at)])}
        | {"named": feature in named[str(at)], "first": named[str(at)][:1] == [feature]}
        for monitor, named in found.items()
        for at, feature in wanted.items()
    ]


def print_peers(lines: pd.DataFrame) -> None:
    def count(flags: pd.Series) -> str:
        return f"{flags.sum()} of {len(flags)}"

    print_table(
        [
            {"Monitor": monitor, "Clean windows that alert": count(own["alerts"][own["is_clean"]])}
            | {"Faults named": count(own["named"][~own["is_clean"]])}
            | {"Named first": count(own["first"][~own["is_clean"]])}
            for monitor, own in lines.groupby("Monitor", sort=False)
        ]
    )


def figures(lines: pd.DataFrame) -> dict[str, str]:
    def share(column: str, sizes: list[str], digits: int = 0) -> str:
        own = lines.loc[lines["size"].isin(sizes), column].dropna().astype(float)
        return f"{own.mean():.{digits}%}" if len(own) else ""

    def of_clean(what: str) -> str:
        return " / ".join(share(f"{what} {kind}", ["clean"], 1) for kind in ("break", "table"))

    return {
        "Clean: open a break / table incident": of_clean("opens"),
        "Lie in one": of_clean("in"),
        "Faults": f"{(lines['size'] != 'clean').sum():,}",
        "Found: large / medium / small": " / ".join(share("found", [x]) for x in OF_COLUMNS),
        "In the first window": share("at once", list(OF_COLUMNS)),
        "Named first": share("named", [*OF_COLUMNS, "shuffled"]),
        "Segment right": share("placed", list(OF_COLUMNS)),
        "Ends with it": share("ends", list(OF_COLUMNS)),
        "Shuffled": share("found", ["shuffled"]),
        "Table faults": share("found", list(OF_TABLES)),
    }


def print_figures(lines: pd.DataFrame) -> None:
    groups = [*lines.groupby(["Stream", "Window"], sort=False), (("all", "both"), lines)]
    print_table([{"Stream": x, "Window": window} | figures(own) for (x, window), own in groups])
    found = lines[lines["size"].isin(list(OF_TABLES))].groupby("size")["found"].mean()
    print_table([found.map("{:.0%}".format).to_dict()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", nargs="*", default=list(STREAMS))
    parser.add_argument("--deals", type=int, default=1)
    parser.add_argument("--first-deal", type=int, default=100)
    parser.add_argument("--peer", metavar="PYTHON", help="with Evidently, GATE and pandas 2")
    given, lines, peers = parser.parse_args(), [], []
    for name in given.streams:
        stream, by = STREAMS[name].load(), STREAMS[name].by
        explainer = trained(stream)
        for trial in trials(name, stream, range(given.first_deal, given.first_deal + given.deals)):
            summary = daskshap.summarize(trial.table, explainer, "time", trial.window, by)
            incidents = summary.incidents()
            lines += lines_of(trial, incidents)
            if trial.faults is None:
                uncompared = [(trial, incidents)] if given.peer else []
            elif uncompared:
                clean, of_clean = uncompared.pop()
                peers += against_peers(given.peer, clean, trial, [of_clean, incidents])
        print(name, "is done", file=sys.stderr)
    print_figures(pd.DataFrame(lines))
    if peers:
        print_peers(pd.DataFrame(peers))


if __name__ == "__main__":
    main()
