"""Half a year of nights, with two retrainings, late labels, a backfill, a fault and kills."""

import sys

import numpy as np
import pandas as pd
import pytest

import daskshap
from tests import jobs
from tests.life import models
from tests.life.models import KEEP, assert_explains, day, deploy, span

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_page")]

NIGHTS, DELAY = 182, 3  # the days that a day's last labels take
RETRAINED = {0: 1, 60: 2, 120: 3}
FAULT = range(125, 131)
BACKFILLED = 90, range(20, 23)
KILLS = {30: "_state/staged/", 60: "values/", 90: "_state/pieces/", 120: "manifest.json"}

DIES_AFTER_WRITING = """
import os, sys, daskshap
from daskshap.storage import Folder
move = Folder.move
def fatal(folder, name, to):
    move(folder, name, to)
    if to.startswith(sys.argv[2]):
        os.kill(os.getpid(), 9)
Folder.move = fatal
daskshap.run(sys.argv[1], only=sys.argv[3] or None)
"""


def test_half_a_year(tmp_path):
    frame, background = models.rows(NIGHTS, 200), models.rows(1, 8, seed=9)
    frame.loc[frame["day"].isin(FAULT), "wind"] *= 100
    frame["labelled_on"] = frame["day"] + np.where(frame.index % 4, DELAY, 0)
    background.to_parquet(tmp_path / "background.parquet")
    (tmp_path / "labels").mkdir()
    job = jobs.job_file(
        tmp_path,
        explainer__scale="loss",
        explainer__background="background.parquet",
        labels__path="labels",
        labels__key="id",
        labels__column="y",
        reduce__by=[],
        drift__reference=14,
        **KEEP,
    )

    def run(night, only=""):
        if night in KILLS and (only or night != BACKFILLED[0]):
            arguments = (DIES_AFTER_WRITING, job, KILLS[night], only)
            with jobs.serving(sys.executable, "-c", *arguments) as driver:
                assert driver.wait(200) == -9
        return daskshap.run(job, only=only or None)

    explained_by, paged = pd.Series(0, frame.index), {}
    for night in range(NIGHTS):
        if night in RETRAINED:
            deploy(tmp_path, version := RETRAINED[night])
        jobs.write_days(tmp_path / "data", frame[frame["day"] == night].drop(columns="y"))
        labels = frame.loc[frame["labelled_on"] == night, ["id", "y"]]
        labels.to_parquet(tmp_path / "labels" / f"{night}.parquet")
        if night == BACKFILLED[0]:
            corrected = frame["day"].isin(BACKFILLED[1])
            frame.loc[corrected, "noise"] *= -1
            jobs.write_days(tmp_path / "data", frame[corrected].drop(columns="y"))
            assert jobs.counts(run(night, span(20, 23)))[0] <= 600
            explained_by[corrected] = version
        results = run(night)
        assert jobs.counts(results)[0] <= 250  # tonight's first labels, and an earlier day's last
        explained_by[frame["labelled_on"] == night] = version
        incidents = results.incidents().query("status == 'open' and kind == 'break'")
        paged |= {night: incidents["id"].tolist()} if len(incidents) else {}

    labelled = frame[frame["labelled_on"] < NIGHTS]
    options = {"scale": "loss", "background": background}
    assert_explains(results, labelled, explained_by[labelled.index], **options)
    assert results.manifest["rows_unlabelled"] == len(frame) - len(labelled)
    incidents = results.incidents().query("pages").sort_values(["kind", "first_window"])
    found, *worse = incidents.itertuples()
    # The later models predict three times the label, also in the days that were filled in again.
    assert [(each.kind, each.first_window, each.status) for each in worse] == [
        ("performance", day(BACKFILLED[1][0]), "ended"),
        ("performance", day(57), "open"),  # most of whose labels came on the second model's night
    ]
    assert all("version 2 took over" in each.reason for each in worse)
    assert (found.feature, found.first_window, found.status) == ("wind", day(FAULT[0]), "ended")
    assert set(map(tuple, paged.values())) == {(found.id,)}
    assert min(paged) == FAULT[0] + DELAY and len(paged) == max(paged) - min(paged) + 1
    pd.testing.assert_frame_equal(daskshap.open_results(tmp_path / "out").drift(), results.drift())
