"""The model of black_box.toml: any function from a DataFrame to one number per row."""

import numpy as np


def risk(flights):
    evening = flights["sched_dep_time"] > 1600
    bad_weather = (flights["precip"] > 0) | (flights["visib"] < 3) | (flights["humid"] > 90)
    regional = (flights["carrier"] == "EV") & (flights["origin"] == "EWR")
    score = -2 + evening * (0.8 + bad_weather) + 0.7 * regional - flights["distance"] / 5000
    return 1 / (1 + np.exp(-score))
