"""Jobs that are unlike the demo."""

import numpy as np
import pandas as pd
import xgboost

import daskshap

START = pd.Timestamp("2024-03-04", tz="UTC")
AMOUNT, MARCH = "transaction_amount_in_euros", "days_since_the_first_login_in_march_on_any_device"
APRIL, JAPANESE = MARCH.replace("march", "april"), "過去三十日間の平均取引金額と最大取引金額の比率"
ARABIC, CHANNEL = "متوسط_المبلغ_خلال_الشهر", "acquisition_channel_of_customer"
CHANNELS = ["paid search on mobile devices", "オンライン広告経由の新規顧客", "فرع_المدينة", "mail"]
REGIONS = ["north-east and the outer islands", "関東地方および周辺の島々", "المنطقة الغربية"]
CLASSES = np.array(["approved without a review", "referred to an underwriter", "却下"])


def customers(days=24, per_day=400, seed=0):
    rng, count = np.random.default_rng(seed), days * per_day
    frame = pd.DataFrame(
        {
            AMOUNT: rng.lognormal(3, 2.5, count) * (rng.random(count) > 0.05),
            MARCH: rng.normal(0, 1, count),
            APRIL: rng.normal(-12_000, 3_000, count),
            JAPANESE: rng.normal(0, 1e-3, count),
            ARABIC: rng.normal(-1, 1, count),
            CHANNEL: rng.choice(CHANNELS, count),
            "region": rng.choice(REGIONS, count),
            "day": np.arange(count) // per_day,
        }
    )
    margin = np.log1p(frame[AMOUNT]) / 2 + frame[MARCH] * (frame[CHANNEL] == "mail")
    margin += frame[APRIL] / 5_000 + 700 * frame[JAPANESE] + frame[ARABIC] + rng.normal(0, 1, count)
    times = START + pd.to_timedelta(np.arange(count) * 86400 // per_day, "s")
    label = CLASSES[np.digitize(margin, [-2.5, -1])]
    return frame.assign(ts=times, label=label, id=[f"customer-{x:012}" for x in range(count)])


def classifier(seed=1):
    from sklearn.ensemble import HistGradientBoostingClassifier

    rows = customers(10, seed=seed).astype({CHANNEL: "category"})
    model = HistGradientBoostingClassifier(max_iter=15, max_depth=3, random_state=0)
    return daskshap.Explainer(model.fit(rows.iloc[:, :6], rows["label"]))


def with_long_names(path):
    """Three classes. One region's amounts change their unit, and later a new channel comes."""
    frame = customers()
    frame.loc[(frame["day"] >= 18) & (frame["region"] == REGIONS[2]), AMOUNT] *= 10_000
    frame.loc[(frame["day"] >= 21) & (frame.index % 3 == 0), CHANNEL] = "partner marketplace"
    frame.loc[frame["day"] == 12, ARABIC] -= 5
    options = {"by": ["region", CHANNEL], "interactions": True, "keep": "id", "label": "label"}
    return daskshap.summarize(frame, classifier(), "ts", **options).report(path, rows=True)


def with_many_incidents(path):
    """200 features by the hour. 20 break one after the other, and then 19 more at once."""
    rng, hours, per_hour = np.random.default_rng(0), 110, 60
    names = [f"sensor_{at:03}_mean_over_the_last_hour" for at in range(200)]
    frame = pd.DataFrame(rng.normal(50, 5, size=(hours * per_hour, 200)), columns=names)
    target = 1000 * frame.iloc[:, :40].sum(axis=1)
    settings = {"max_depth": 2, "colsample_bytree": 0.2}
    model = xgboost.train(settings, xgboost.DMatrix(frame[:800], target[:800]), 60)
    hour = frame.index // per_hour
    for at in range(20):
        frame.loc[hour >= 60 + 2 * at, names[at]] *= 100
    frame.loc[hour >= 105, names[20:38]] = np.nan
    frame.loc[hour >= 105, names[39]] *= -1
    times = START + pd.to_timedelta(frame.index, "min")
    frame = frame.assign(ts=times, machine=[f"machine_{x % 14}_in_hall" for x in frame.index])
    options = {"window": "hour", "timezone": "America/New_York", "by": "machine"}
    return daskshap.summarize(frame, daskshap.Explainer(model), "ts", **options).report(path)


def compared(path):
    options = {"by": "region", "keep": "id", "label": "label"}
    comparison = daskshap.compare(customers(4), classifier(1), classifier(2), **options)
    return comparison.report(path, rows=True)
