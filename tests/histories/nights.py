"""A world's table as real files, and its job."""

import os
from collections import defaultdict
from functools import cache

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from sklearn.linear_model import LinearRegression

import daskshap
from daskshap.reducers.sample import Sample
from daskshap.storage import Folder
from tests.histories.world import DAYS, SLOTS, Entry, Record, World, day_of

START = pd.Timestamp("2024-03-04", tz="UTC")
SLOT = pd.Timedelta(days=1) / SLOTS
FORMATS = ("parquet", "csv", "hive", "delta", "iceberg")
WEIGHTS = {1: {"a": 1.0, "b": 2.0}, 2: {"a": -3.0, "b": 0.5}, 3: {"a": 5.0, "c": 1.0}}
_NOISE = np.random.default_rng(0).normal(size=(3, DAYS * SLOTS)).round(3)


def rows_of(rows, edits):
    rows = np.array(rows, np.int64)
    a, b, c = _NOISE[:, rows]
    times = pd.DatetimeIndex(START + pd.to_timedelta(rows * SLOT.value)).as_unit("us")
    columns = {"id": rows, "ts": times, "shop": np.array(["x", "y", "z"])[rows % 3]}
    return pd.DataFrame(columns | {"a": a + 16.0 * np.array(edits), "b": b, "c": c})


@cache
def model(number):
    weights = pd.Series(WEIGHTS[number])
    rows = rows_of(range(20), 0)[weights.index]
    return LinearRegression(fit_intercept=False).fit(rows, rows @ weights)


class Nights:
    def __init__(self, folder, seed, output=None):
        self.format = FORMATS[seed % len(FORMATS)]
        self.world = World(seed, has_log=self.format in ("delta", "iceberg"))
        self.world.has_partitions = self.format == "hive"
        self.record, self.folder = Record(self.world), folder
        self.output = output or str(folder / "out")
        self.is_delta = not output and self.world.has_ids and seed % 7 == 0
        self.written, self.labels, self.models, self.stored_by = {}, None, {}, []
        rows_of(range(3), 0).to_parquet(folder / "background.parquet")
        (folder / "data").mkdir()
        (folder / "aside").mkdir()
        if self.format == "iceberg":
            catalog = SqlCatalog("c", uri=f"sqlite:///{folder}/c.db", warehouse=str(folder / "w"))
            catalog.create_namespace("n")
            schema = self._arrow("f", [0]).schema
            self.iceberg = catalog.create_table("n.t", schema, location=str(folder / "data"))

    def publish(self):
        """A file that is only hidden comes back as it was."""
        world = self.world
        wanted = {name: world.revisions[name] for name in world.files}
        for name in [x for x in self.written if wanted.get(x) != self.written[x]]:
            self._remove(name, self.written.pop(name))
        for name in sorted(wanted.keys() - self.written.keys()):
            self._add(name, wanted[name])
        self.written = wanted
        if world.has_labels and world.labels != self.labels:
            self.labels = dict(world.labels)
            labels = pd.DataFrame({"id": list(self.labels), "y": list(self.labels.values())})
            labels.to_parquet(self.folder / "labels.parquet")

    def job(self, **output):
        world, folder = self.world, self.folder
        sections = {
            "model": {"fitted": model(world.model), "on_change": "keep"},
            "data": {"path": str(folder / "data"), "time": "ts", "keep": ["id"] * world.has_ids},
            "explainer": {"background": str(folder / "background.parquet")},
            "reduce": {"by": world.by},
            "output": {"path": self.output, "retain": world.retain} | output,
            "cluster": {"engine": "serial"},
        }
        sections["output"]["format"] = "delta" if self.is_delta else "parquet"
        if world.start:
            sections["data"]["start"] = START + pd.Timedelta(days=world.start)
        if world.has_labels:
            sections["explainer"]["scale"] = "loss"
            sections["labels"] = {
                "path": str(folder / "labels.parquet"),
                "key": "id",
                "column": "y",
            }
        return daskshap.Job(**sections)

    def period(self, only):
        return only and tuple(START + pd.Timedelta(days=day) for day in (only.start, only.stop))

    def run(self, only, overwrite):
        """None if there is nothing to explain. A stop must change nothing, and name a way on."""
        before = self.snapshot()
        try:
            return daskshap.run(self.job(), overwrite=overwrite, only=self.period(only))
        except daskshap.InputError as error:
            assert self.snapshot() == before
            if "no rows to explain" in str(error):
                assert not any(self.record.expect(only, overwrite)[0].values())
                return None
            assert "--retain" in str(error) and self.record.may_stop(), error
        self.record.told_to_keep = True
        return daskshap.run(self.job(retain=True), overwrite=overwrite, only=self.period(only))

    def snapshot(self):
        folder = Folder(self.output)
        shown = [name for name in folder.listing() if not name.startswith("_state")]
        return sorted(shown), folder.exists("manifest.json") and folder.read("manifest.json")

    def found(self, results):
        """Each stored line is traced to its entry by its output, which no other entry has."""
        self.models.setdefault(results.manifest["model_hash"], self.world.model)
        models = {x["version"]: self.models[x["model_hash"]] for x in results.manifest["models"]}
        values = results.values().compute(scheduler="sync").reset_index(drop=True)
        rows = ((pd.to_datetime(values["ts"], utc=True) - START) // SLOT).tolist()
        found = defaultdict(list)
        for row, version, output in zip(
            rows, values["model_version"], values["model_output"], strict=True
        ):
            found[row].append(self._entry(row, models[version], output))
        total = values.filter(like="phi_").sum(axis=1) + values["base_value"]
        np.testing.assert_allclose(total, values["model_output"], atol=1e-6)
        assert not self.world.has_ids or values["id"].tolist() == rows
        self._check_summaries(results, values.assign(row=rows))
        return found

    def _entry(self, row, number, output):
        world, weights = self.world, WEIGHTS[number]
        most = int(max(world.labels.get(row, 1), world.hidden_labels.get(row, 1)))
        fitting = []
        for edit in range(world.edits[row] + 1):
            inputs = dict(zip("abc", _NOISE[:, row] + [16 * edit, 0, 0], strict=True))
            prediction = sum(weight * inputs[name] for name, weight in weights.items())
            for label in map(float, range(1, most + 1)) if world.has_labels else [None]:
                own = prediction if label is None else (prediction - label) ** 2
                fitting += [Entry(number, edit, label)] if abs(own - output) < 1e-7 else []
        assert fitting, f"no inputs of row {row} give {output}"
        return fitting[-1]

    def _check_summaries(self, results, values):
        assert results.manifest["rows"] == len(values)
        windows = results.windows().query("feature == 'a'")
        windows = windows.assign(day=(windows["window"] - START).dt.days)
        windows = windows.sort_values(["model_version", "day", "segment"])
        values = values.assign(day=day_of(values["row"]), shop=values["row"] % 3)
        expected = values.groupby(["model_version", "day"])["phi_a"].agg(["size", "mean"])
        whole = windows[windows["segment"].isna()]
        np.testing.assert_allclose(whole[["rows", "mean"]], expected, atol=1e-9)
        # A day has all its segments, unless inputs have been missing when they were asked for.
        segments = windows.dropna(subset="segment")
        by = results._summary.layout.by  # which is the last job's, after a kill
        assert by or segments.empty
        if (
            by
            and not results.manifest["last_run"]["rows_retained"]
            and not results.manifest["last_run"]["only"]
        ):
            expected = values.groupby(["model_version", "day", "shop"])["phi_a"].agg(
                ["size", "mean"]
            )
            np.testing.assert_allclose(segments[["rows", "mean"]], expected, atol=1e-9)
        for version in results._versions.each:
            sample = version.summary[Sample]
            sampled = (sample.times * 1000 - START.value) // SLOT.value
            assert set(sampled) <= set(values["row"][values["model_version"] == version.number])

    def _arrow(self, name, rows):
        frame = rows_of(rows, [self.world.edits[row] for row in rows]).assign(batch=name)
        table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
        return table.cast(
            pa.schema(
                (x.name, pa.string() if "string" in str(x.type) else x.type) for x in table.schema
            )
        )

    def _path(self, name):
        """With Hive's layout, a file's partition says nothing of its rows."""
        folder = f"load={int(name[1:]) % 3}" if self.format == "hive" else ""
        return (
            self.folder / "data" / folder / f"{name}.{'csv' if self.format == 'csv' else 'parquet'}"
        )

    def _add(self, name, revision):
        table, path = self._arrow(name, self.world.files[name]), self._path(name)
        path.parent.mkdir(exist_ok=True)
        if self.format == "delta":
            deltalake.write_deltalake(self.folder / "data", table, mode="append")
        elif self.format == "iceberg":
            self.iceberg.append(table)
        elif (aside := self.folder / "aside" / f"{name}-{revision}").exists():
            os.replace(aside, path)
        elif self.format == "csv":
            table.to_pandas().to_csv(path, index=False)
        else:
            table.to_pandas().to_parquet(path, row_group_size=40)

    def _remove(self, name, revision):
        if self.format == "delta":
            deltalake.DeltaTable(self.folder / "data").delete(f"batch = '{name}'")
        elif self.format == "iceberg":
            self.iceberg.delete(f"batch = '{name}'")
        else:
            os.replace(self._path(name), self.folder / "aside" / f"{name}-{revision}")

    def others_touch_the_output(self):
        if (
            self.is_delta
            and os.path.exists(f"{self.output}/manifest.json")
            and self.world.random.random() < 0.4
        ):
            table = deltalake.DeltaTable(f"{self.output}/values")
            table.optimize.compact()
            table.vacuum(0, dry_run=False, enforce_retention_duration=False)

    def next_night(self, night):
        only, overwrite = self.world.night() if night else (None, False)
        self.publish()
        # A backfill refuses a change of segments, which concerns all windows.
        return (None if self.world.by != self.stored_by else only), overwrite

    def settle(self, results, only, overwrite):
        assert results._summary.layout.by == self.world.by
        self.stored_by = self.world.by
        found = self.found(results)
        counts = self.record.counts(found, only, overwrite)
        self.record.settle(found, only, overwrite)
        return counts
