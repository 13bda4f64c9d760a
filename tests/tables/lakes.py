"""Delta and Iceberg tables that change as a warehouse's do, beyond what the libraries write."""

import json
import struct
import uuid
import zlib

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import manifest
from pyiceberg.catalog import load_catalog
from pyiceberg.expressions import In
from pyiceberg.table.snapshots import Operation
from pyiceberg.table.update.snapshot import _FastAppendFiles
from pyiceberg.transforms import DayTransform
from pyroaring import BitMap64

_VECTOR_MAGIC = 1681511377
_FEATURES = ["columnMapping", "deletionVectors"]


def as_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


class PlainDelta:
    """Written by deltalake, which rewrites a file to delete from it."""

    def __init__(self, folder, partition_by=None):
        self.folder, self.partition_by = folder, partition_by

    def append(self, frame):
        deltalake.write_deltalake(
            self.folder, as_arrow(frame), mode="append", partition_by=self.partition_by
        )

    def delete(self, ids):
        deltalake.DeltaTable(self.folder).delete(f"id in ({', '.join(map(str, ids))})")

    def update(self, ids):
        where = f"id in ({', '.join(map(str, ids))})"
        deltalake.DeltaTable(self.folder).update({"wind": "wind + 3"}, predicate=where)

    def compact(self):
        deltalake.DeltaTable(self.folder).optimize.compact()

    def rename(self, names):
        rows = self.read().rename(columns=names)
        settings = {
            "mode": "overwrite",
            "schema_mode": "overwrite",
            "partition_by": self.partition_by,
        }
        deltalake.write_deltalake(self.folder, as_arrow(rows), **settings)

    def read(self):
        rows = pa.table(deltalake.DeltaTable(self.folder).scan())
        return rows.to_pandas()


class MappedDelta(PlainDelta):
    """With column mapping and deletion vectors, as Databricks writes it, following the protocol."""

    def __init__(self, folder, mode="name"):
        super().__init__(folder)
        self.mode, self.fields, self.files, self.version = mode, None, {}, 0
        (folder / "_delta_log").mkdir(parents=True)
        (folder / "a b%").mkdir()

    def append(self, frame):
        self._commit("WRITE", [*([] if self.fields else self._start(frame)), self._write(frame)])

    def delete(self, ids):
        self._commit("DELETE", self._mark(ids))

    def update(self, ids):
        rows = self.read().query("id in @ids")
        self._commit("UPDATE", [*self._mark(ids), self._write(rows.assign(wind=rows["wind"] + 3))])

    def compact(self):
        rows, old = self.read(), list(self.files)
        actions = [*(self._remove(path) for path in old), self._write(rows)]
        self._commit(
            "OPTIMIZE",
            [{kind: x | {"dataChange": False}} for a in actions for kind, x in a.items()],
        )

    def rename(self, names):
        self.fields = [
            each | {"name": names.get(each["name"], each["name"])} for each in self.fields
        ]
        self._commit("RENAME COLUMN", [self._metadata()])

    def add_column(self, name, kind):
        self.fields.append(
            self._field({"name": name, "type": kind, "nullable": True}, 50 + self.version)
        )
        self._commit("ADD COLUMNS", [self._metadata()])

    def _start(self, frame):
        fields = json.loads(deltalake.Schema.from_arrow(as_arrow(frame).schema).to_json())["fields"]
        self.fields = [self._field(each, at) for at, each in enumerate(fields, 1)]
        features = [*_FEATURES, "variantType"]
        versions = {"minReaderVersion": 3, "minWriterVersion": 7}
        protocol = versions | {"readerFeatures": features, "writerFeatures": features}
        return [{"protocol": protocol}, self._metadata()]

    def _field(self, field, number):
        mapping = {
            "delta.columnMapping.id": number,
            "delta.columnMapping.physicalName": f"col-{number}",
        }
        return field | {"metadata": mapping}

    def _metadata(self):
        settings = {"columnMapping.mode": self.mode, "columnMapping.maxColumnId": "200"}
        return {
            "metaData": {
                "id": "table",
                "format": {"provider": "parquet", "options": {}},
                "schemaString": json.dumps({"type": "struct", "fields": self.fields}),
                "partitionColumns": [],
                "configuration": {f"delta.{key}": value for key, value in settings.items()},
            }
        }

    def _write(self, frame):
        rows, path = as_arrow(frame), f"a%20b%25/{uuid.uuid4()}.parquet"
        numbers = {each["name"]: each["metadata"]["delta.columnMapping.id"] for each in self.fields}
        stored = "col-{}" if self.mode == "name" else "any-{}"  # by id, names mean nothing
        fields = [
            x.with_name(stored.format(numbers[x.name])).with_metadata(
                {"PARQUET:field_id": str(numbers[x.name])}
            )
            for x in rows.schema
        ]
        place = self.folder / "a b%" / path.rpartition("/")[2]
        pq.write_table(pa.table(rows.columns, schema=pa.schema(fields)), place, row_group_size=8)
        add = {
            "path": path,
            "partitionValues": {},
            "size": place.stat().st_size,
            "modificationTime": 0,
        }
        add |= {"dataChange": True, "stats": json.dumps({"numRecords": len(rows)})}
        self.files[path] = (add, frame["id"].to_numpy(), set())
        return {"add": add}

    def _remove(self, path):
        return {"remove": self.files.pop(path)[0] | {"deletionTimestamp": 0}}

    def _mark(self, ids):
        actions = []
        for path, (add, own, deleted) in list(self.files.items()):
            positions = deleted | set(np.flatnonzero(np.isin(own, ids)).tolist())
            if positions != deleted:
                actions.append(self._remove(path))
            if positions != deleted and len(positions) < len(own):
                self.files[path] = (
                    add | {"deletionVector": self._vector(positions)},
                    own,
                    positions,
                )
                actions.append({"add": self.files[path][0]})
        return actions

    def _vector(self, positions):
        bits = struct.pack("<I", _VECTOR_MAGIC) + BitMap64(positions).serialize()
        place = self.folder / f"vector-{uuid.uuid4()}.bin"
        place.write_bytes(struct.pack(f">BI{len(bits)}sI", 1, len(bits), bits, zlib.crc32(bits)))
        where = {"storageType": "p", "pathOrInlineDv": place.as_uri(), "offset": 1}
        return where | {"sizeInBytes": len(bits), "cardinality": len(positions)}

    def _commit(self, operation, actions):
        lines = map(json.dumps, [{"commitInfo": {"operation": operation}}, *actions])
        (self.folder / "_delta_log" / f"{self.version:020}.json").write_text("\n".join(lines))
        self.version += 1


class Iceberg:
    """In a catalog on SQLite, with hidden partitions by day. It deletes by position."""

    def __init__(self, folder, location=None, **storage):
        self.settings = {"uri": f"sqlite:///{folder.parent}/catalog.db", **storage}
        self.catalog = load_catalog("lake", **self.settings)
        self.location, self.table = location or folder.as_uri(), None

    def append(self, frame):
        if self.table is None:
            self.catalog.create_namespace("risk")
            self.table = self.catalog.create_table(
                "risk.rows", as_arrow(frame).schema, self.location
            )
            with self.table.update_spec() as spec:
                spec.add_field("ts", DayTransform(), "ts_day")
        self.table.append(as_arrow(frame))

    def delete(self, ids, content=manifest.DataFileContent.POSITION_DELETES):
        for task in self.table.scan(In("id", ids)).plan_files():
            path = task.file.file_path
            positions = np.flatnonzero(np.isin(pq.read_table(path, partitioning=None)["id"], ids))
            place = f"{self.location}/data/{uuid.uuid4()}-deletes.parquet"
            rows = pa.table(
                {"file_path": pa.array([path] * len(positions), "string"), "pos": positions}
            )
            pq.write_table(rows, place)
            deletes = manifest.DataFile.from_args(
                content=content,
                file_path=place,
                file_format=manifest.FileFormat.PARQUET,
                partition=task.file.partition,
                record_count=len(rows),
                file_size_in_bytes=len(self.table.io.new_input(place)),
            )
            deletes.spec_id = task.file.spec_id
            with (
                self.table.transaction() as change,
                _Deletes(Operation.APPEND, change, self.table.io) as add,
            ):
                add.append_data_file(deletes)

    def update(self, ids):
        rows = self.read().query("id in @ids")
        self.delete(ids)
        self.append(rows.assign(wind=rows["wind"] + 3))

    def compact(self):
        self.table.overwrite(as_arrow(self.read()))

    def rename(self, names):
        for step in ({old: f"{old}?" for old in names}, {f"{old}?": names[old] for old in names}):
            with self.table.update_schema() as schema:
                for old, new in step.items():
                    schema.rename_column(old, new)

    def read(self):
        return self.table.scan().to_pandas()


class _Deletes(_FastAppendFiles):
    def new_manifest_writer(self, spec):
        class Writer(manifest.ManifestWriterV2):
            def content(self):
                return manifest.ManifestContent.DELETES

            @property
            def _meta(self):
                return super()._meta | {"content": "deletes"}

        return Writer(spec, self.schema(), self.new_manifest_output(), self._snapshot_id, "null")
