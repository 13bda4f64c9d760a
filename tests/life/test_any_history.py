"""Random histories of files, labels, models and backfills, against what each run must leave."""

import os
import random

import numpy as np
import pandas as pd
import pytest

import daskshap
from tests import jobs
from tests.life import models
from tests.life.models import KEEP, day, deploy, span

pytestmark = pytest.mark.slow

DAYS, RUNS = 10, 9
ROWS = models.rows(DAYS, 12).set_index("id", drop=False).rename_axis(None)
LOSS = {"scale": "loss", "background": models.rows(1, 4, seed=9)}


class Team:
    """It changes its table at random, and remembers which rows may therefore change their model."""

    def __init__(self, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        self.files, self.written, self.unsettled = {}, 0, set()
        self.days = self.start = 0
        self.model, self.labels = 1, ROWS["y"].mask(ROWS["day"] > self.random.randrange(3, DAYS))
        self.retains, self.has_labels = (self.random.random() < 0.4 for _ in range(2))
        self.job = KEEP | {"output__retain": self.retains, "drift__reference": 3}
        (folder / "data").mkdir()
        if self.has_labels:
            LOSS["background"].to_parquet(folder / "background.parquet")
            self.job |= {
                "explainer__scale": "loss",
                "explainer__background": folder / "background.parquet",
                "labels__path": folder / "labels.parquet",
                "labels__key": "id",
                "labels__column": "y",
            }
        self.add()
        self.add()

    def change(self):
        changes = [self.add, self.add, self.correct, self.remove, self.compact, self.relabel]
        self.random.choice([*changes, self.retrain, self.retrain, self.move_start])()

    def add(self):
        first, self.days = self.days, self.days + self.random.randint(1, 4)
        if first < DAYS:
            self._write(ROWS[ROWS["day"].between(first, self.days - 1)])

    def correct(self):
        name = self.random.choice(list(self.files))
        self._write(self.files[name].assign(wind=self.files[name]["wind"] + 1), name)

    def remove(self):
        if len(self.files) > 1:
            self._take(self.random.choice(list(self.files)))

    def compact(self):
        if len(self.files) > 1 and not self.retains:  # which cannot tell it from expiry
            self._write(pd.concat(map(self._take, self.random.sample(list(self.files), 2))))

    def relabel(self):
        ids = ROWS.index[ROWS["day"] == self.random.randrange(DAYS)][: self.random.choice([5, 12])]
        self.labels[ids] = self.random.choice([np.nan, 1.0, 2.0])
        for rows in self.files.values():
            self.unsettled.update(
                rows.index if self.has_labels and rows.index.isin(ids).any() else []
            )

    def retrain(self):
        self.model = self.random.randint(1, 3)

    def move_start(self):
        self.start = min(self.start + 1, 4)
        self.job["data__start"] = day(self.start)

    def wanted(self):
        rows = pd.concat(self.files.values()).assign(y=self.labels).sort_index()
        return rows[(rows["day"] >= self.start) & (rows["y"].notna() | (not self.has_labels))]

    def run(self, only, overwrite):
        deploy(self.folder, self.model)
        self.labels.rename_axis("id").reset_index().to_parquet(self.folder / "labels.parquet")
        return jobs.run(self.folder, overwrite, only=only and span(*only), **self.job)

    def _write(self, rows, name=None):
        self.written += 1
        name = name or f"{self.written}.parquet"
        self.files[name] = rows
        self.unsettled.update(rows.index)
        rows.drop(columns="y").to_parquet(self.folder / "data" / name, index=False)

    def _take(self, name):
        (self.folder / "data" / name).unlink()
        return self.files.pop(name)


def stored_rows(results, known_models):
    rows = jobs.values(results).astype({"id": "int64"}).set_index("id").rename_axis(None)
    hashes = {each["version"]: each["model_hash"] for each in results.manifest["models"]}
    model = rows["model_version"].map(hashes).map(known_models).astype(int)
    return rows.assign(day=(rows["ts"] - day(0)).dt.days, model=model)


def assert_right_values(stored, wanted, has_labels):
    for version, own in stored.loc[wanted.index].groupby("model"):
        rows = wanted.loc[own.index]
        explainer = daskshap.Explainer(models.model(version), **LOSS if has_labels else {})
        expected = explainer(rows, *[rows["y"]] * has_labels)
        names = [f"phi_{name}" for name in expected.feature_names]
        np.testing.assert_allclose(own[names], expected.values, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("seed", range(int(os.environ.get("DASKSHAP_TEST_SEEDS", 16))))
def test_any_history(tmp_path, seed, monkeypatch):
    monkeypatch.setattr("daskshap.pipeline.prepared.TINY_SECONDS", seed % 2)
    team, known_models, before = Team(tmp_path, seed), {}, None
    for turn in range(RUNS):
        for _ in range(team.random.randint(0, 3) if turn else 0):
            team.change()
        first = team.random.randrange(team.start, DAYS)
        only = team.random.choice([None, (first, first + team.random.randint(1, 3))])
        overwrite = bool(only) and team.random.random() < 0.4
        period, wanted = range(*only or [DAYS]), team.wanted()
        wanted = wanted[wanted["day"].isin(period)]
        try:
            results = team.run(only, overwrite)
        except daskshap.InputError as error:
            assert wanted.empty and "no rows to explain" in str(error)
            continue
        known_models[results.manifest["model_hash"]] = team.model
        stored = stored_rows(results, known_models)
        assert stored.index.is_unique
        assert_right_values(stored, wanted, team.has_labels)
        assert team.retains or stored[stored["day"].isin(period)].index.equals(wanted.index)
        windows = results.windows().query("segment.isna() and feature == 'wind'")
        means = stored.groupby(["model_version", "day"])["phi_wind"].mean()
        np.testing.assert_allclose(windows.sort_values(["model_version", "window"])["mean"], means)

        if overwrite:
            assert set(stored["model"][wanted.index]) <= {team.model}
        if before is not None:
            left_alone = ~before["day"].isin(period) | (before["day"] < team.start) & team.retains
            settled = before.index.isin(wanted.index.difference(list(team.unsettled)))
            same = before.loc[left_alone | settled & (not overwrite), ["model", "phi_wind"]]
            pd.testing.assert_frame_equal(stored.loc[same.index, same.columns], same)
        if only:
            assert set(stored.index[~stored["day"].isin(period)]) <= set(
                [] if before is None else before.index
            )
        else:
            team.unsettled.clear()
        before = stored
