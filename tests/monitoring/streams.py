"""Steady daily streams, and the monitor's verdict on them."""

import numpy as np
import pandas as pd

import daskshap
from tests import jobs

EXPLAINER = daskshap.Explainer(jobs.model())
START = pd.Timestamp("2024-03-04", tz="UTC")  # a Monday
FIXED = ("2024-03-04", "2024-03-18")


def stream(days=30, rows=400, seed=1):
    """`noise` follows `temp` closely, so that either predicts the other."""
    frame = jobs.rows(rows * days, seed, days).astype({"hour": float})
    return frame.assign(
        day=np.arange(len(frame)) // rows,
        shop=np.resize(list("abc"), len(frame)),
        noise=frame["noise"] * 4 + frame["temp"].fillna(0),
    )


def changed(frame, where, feature="wind", change=lambda x: x * 10):
    rows, column = frame.eval(where), frame[feature].copy()
    column[rows] = change(column[rows])
    return frame.assign(**{feature: column})


def summary(frame, **options):
    return daskshap.summarize(frame, EXPLAINER, "ts", **options)


def incidents(frame, by=(), window=None, **settings):
    return summary(frame, by=list(by), window=window).incidents(**settings)


def the_incident(frame, **options):
    [found] = incidents(frame, **options).itertuples()
    return found


def day(number):
    return START + pd.Timedelta(days=number)
