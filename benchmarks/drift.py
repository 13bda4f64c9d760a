"""False alarms on steady streams, and the share of injected faults that are found."""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import xgboost
from scipy.stats import wasserstein_distance

import daskshap
from benchmarks.measure import print_table
from daskshap import demo

START = pd.Timestamp("2013-01-07")
REFERENCE_WEEKS, WEEKS = 12, 51
Fault = tuple[str, list[str], Callable[[pd.DataFrame], dict]]


def flights_stream(seed: int) -> pd.DataFrame:
    table = demo.dealt(demo.flights(), seed).drop(columns="flight_id")
    return table.assign(time_hour=table["time_hour"].dt.tz_localize(None)).rename(
        columns={"time_hour": "time"}
    )


def synthetic_stream(seed: int) -> pd.DataFrame:
    """Loans. Days differ in size, in their customers, and by shocks that their rows share."""
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(365), rng.integers(200, 600, 365))
    rows = len(day)

    def shock(size: float) -> np.ndarray:
        return size * rng.standard_t(6, 365)[day]

    def labels(names: list[str], size: float) -> np.ndarray:
        odds = np.array([shock(size) - at / 3 for at in range(len(names))])
        return np.array(names)[(odds + rng.gumbel(size=odds.shape)).argmax(axis=0)]

    table = pd.DataFrame(
        {
            "income": np.exp(10.5 + shock(0.1) + 0.6 * rng.normal(size=rows)),
            "debt": np.exp(9 + shock(0.2) + rng.normal(size=rows)),
            "age": (42 + shock(2) + 11 * rng.normal(size=rows)).clip(18, 90).round(),
            "rate": 4 + shock(0.5) + 0.3 * rng.normal(size=rows),
            "usage": rng.beta(2, 3 * np.exp(shock(0.2))),
            "queries": rng.poisson(np.exp(0.5 + shock(0.3))).astype(float),
            "tenure": np.where(
                rng.random(rows) < 0.2 + shock(0.03), np.nan, rng.exponential(6, rows)
            ),
            "channel": labels(["web", "branch", "phone", "broker"], 0.3),
            "region": labels([f"R{at}" for at in range(12)], 0.15),
        }
    )
    risk = np.log(table["debt"] / table["income"]) / 2 + 2 * table["usage"] * (table["age"] < 35)
    risk += (
        0.3 * table["queries"] + 0.3 * (table["rate"] - 4) + 0.6 * (table["channel"] == "broker")
    )
    times = pd.Timestamp("2013-01-01") + pd.to_timedelta(day + rng.random(rows), unit="D")
    return table.assign(time=times, late=risk + rng.logistic(size=rows) > 0.5)


STREAMS = {
    "flights": (
        flights_stream,
        {
            "temp": lambda x: (x - 32) / 1.8,
            "dewp": lambda x: (x - 32) / 1.8,
            "pressure": lambda x: x / 33.864,
            "precip": lambda x: x * 25.4,
            "sched_dep_time": lambda x: x // 100 * 60 + x % 100,
            **dict.fromkeys(["distance", "visib", "wind_speed", "wind_gust"], lambda x: x * 1.609),
        },
        [
            ("temp", "dewp"),
            ("sched_dep_time", "sched_arr_time"),
            ("wind_speed", "wind_gust"),
            ("humid", "wind_dir"),
            ("origin", "dest"),
        ],
    ),
    "synthetic": (
        synthetic_stream,
        {
            "income": lambda x: x / 12,
            "debt": lambda x: x * 7.5,
            "tenure": lambda x: x * 12,
            "usage": lambda x: x * 100,
        },
        [("income", "debt"), ("age", "tenure"), ("rate", "queries"), ("channel", "region")],
    ),
}


def faults(features: pd.DataFrame, units: dict, swaps: list) -> Iterator[Fault]:
    """Every kind of fault, on every feature that it fits."""

    def on(name: str, kind: str, change: Callable) -> Fault:
        return kind, [name], lambda week: {name: change(week[name])}

    for name, change in units.items():
        yield on(name, "wrong unit", change)
    for first, second in swaps:
        yield (
            "swapped columns",
            [first, second],
            lambda week, a=first, b=second: {a: week[b], b: week[a]},
        )
    for name, column in features.items():
        yield on(name, "all null", lambda x: x.where(np.zeros(len(x), bool)))
        if column.dtype.kind in "if":
            yield on(name, "constant", lambda x, usual=column.median(): x.fillna(0) * 0 + usual)  # noqa: B008
            yield on(name, "scale", lambda x: x * 10)
            yield on(name, "scale", lambda x: x / 100)
        else:
            labels = list(column.value_counts().index)
            rotated = dict(zip(sorted(labels), np.roll(sorted(labels), 1), strict=True))
            yield on(name, "constant", lambda x, usual=labels[0]: x.where(x == usual, usual))
            yield on(name, "relabelled", lambda x, rotated=rotated: x.map(rotated))
            yield on(name, "new category", lambda x, old=labels[1]: x.where(x != old, "new"))


def week_of(table: pd.DataFrame) -> pd.Series:
    return (table["time"] - START).dt.days // 7


def our_rule(table: pd.DataFrame, explainer: daskshap.Explainer) -> pd.DataFrame:
    """For each week after the reference: whether it alerts, and the feature ranked first."""
    summary = daskshap.summarize(table, explainer, time="time", window="week")
    drift = summary.drift(reference=(START, START + pd.Timedelta(weeks=REFERENCE_WEEKS)))
    first = drift.drop_duplicates("window")
    return first.set_index((first["window"].dt.tz_localize(None) - START).dt.days // 7)


def usual_rules(table: pd.DataFrame, explainer: daskshap.Explainer) -> dict[str, pd.DataFrame]:
    values, week = explainer(table).values, week_of(table).to_numpy()
    past = np.sort(values[week < REFERENCE_WEEKS], axis=0)
    distances = pd.DataFrame(
        [
            [
                wasserstein_distance(a, b[::7])
                for a, b in zip(values[week == at].T, past.T, strict=True)
            ]
            for at in range(WEEKS)
        ],
        columns=explainer.feature_names,
    )
    usual, later = distances[:REFERENCE_WEEKS], distances[REFERENCE_WEEKS:]
    gains, discount = np.abs(past).mean(axis=0), 1 / np.log2(2 + np.arange(past.shape[1]))
    ndcg = pd.Series(
        {
            at: gains[np.argsort(-np.abs(values[week == at]).mean(axis=0))] @ discount
            for at in later.index
        }
    ) / (np.sort(gains)[::-1] @ discount)
    ratios = {
        "Wasserstein / σ above 0.1": later / (0.1 * past.std(axis=0)),
        "Wasserstein above mean + 3σ": later / (usual.mean() + 3 * usual.std()),
    }
    rules = {
        name: pd.DataFrame({"alert": each.max(axis=1) > 1, "feature": each.idxmax(axis=1)})
        for name, each in ratios.items()
    }
    return rules | {"NDCG below 0.90": pd.DataFrame({"alert": ndcg < 0.9, "feature": None})}


def trained(table: pd.DataFrame) -> daskshap.Explainer:
    features = table.drop(columns=["time", "late"])
    features = features.astype(
        {name: "category" for name in features if features[name].dtype.kind not in "if"}
    )
    matrix = xgboost.DMatrix(features, table["late"], enable_categorical=True)
    return daskshap.Explainer(
        xgboost.train({"objective": "binary:logistic", "max_depth": 6, "eta": 0.1}, matrix, 100)
    )


def versions(stream: str, deal: int) -> Iterator[tuple[pd.DataFrame, dict[int, Fault]]]:
    """The clean stream, then copies in which each week after the reference has another fault."""
    make, units, swaps = STREAMS[stream]
    clean = make(deal)
    clean = clean[week_of(clean).between(0, WEEKS - 1)]
    clean = clean.astype(dict.fromkeys(clean.select_dtypes("integer"), float))
    yield clean, {}
    every, room = (
        list(faults(clean.drop(columns=["time", "late"]), units, swaps)),
        WEEKS - REFERENCE_WEEKS,
    )
    for first in range(0, len(every), room):
        table, placed = clean.copy(), dict(enumerate(every[first : first + room], REFERENCE_WEEKS))
        for week, (_, _, change) in placed.items():
            rows = week_of(table) == week
            for name, column in change(clean[rows]).items():
                table.loc[rows, name] = column
        yield table, placed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deals", type=int, default=8)
    parser.add_argument("--first-deal", type=int, default=100)
    given, outcomes = parser.parse_args(), []
    for stream, (make, *_) in STREAMS.items():
        explainer = trained(make(0))
        for deal in range(given.first_deal, given.first_deal + given.deals):
            for table, placed in versions(stream, deal):
                for rule, found in (
                    {"daskshap": our_rule(table, explainer)} | usual_rules(table, explainer)
                ).items():
                    for week in placed or found.index:
                        kind, culprits, _ = placed.get(week, ("clean", [], None))
                        alert = bool(found["alert"][week])
                        outcomes.append(
                            (
                                stream,
                                rule,
                                kind,
                                "/".join(culprits),
                                alert,
                                alert and found["feature"][week] in culprits,
                            )
                        )
    table = pd.DataFrame(outcomes, columns=["stream", "rule", "kind", "feature", "alert", "first"])
    clean, faulty = (
        part.groupby(["stream", "rule"], sort=False)
        for part in (table[table["kind"] == "clean"], table[table["kind"] != "clean"])
    )
    rates = {
        "clean weeks that alert": clean["alert"].mean(),
        "faults that alert": faulty["alert"].mean(),
        "cause ranked first": faulty["first"].mean(),
    }
    counts = {"clean weeks": clean.size(), "faults": faulty.size()}
    print_table(pd.DataFrame(rates).map("{:.1%}".format).assign(**counts).reset_index())
    ours = table[(table["rule"] == "daskshap") & (table["kind"] != "clean")]
    found = ours.groupby(["stream", "kind", "feature"])["alert"].mean()
    print_table(
        found[found < 0.75].map("{:.0%}".format).rename("often missed; found in").reset_index()
    )


if __name__ == "__main__":
    main()
