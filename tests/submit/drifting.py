"""Rows that make a job exit with 3."""

from tests import jobs


def drifting():
    """Six days. Against the first four, the wind of the last two is an incident."""
    frame = jobs.rows(3600)
    return frame.assign(wind=frame["wind"].mask(frame["ts"] >= "2024-03-08", frame["wind"].max()))
