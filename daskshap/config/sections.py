"""The sections of a job, with their keys. They serve the file, the flags and `daskshap.Job`."""

from __future__ import annotations

import os
import re
from datetime import date, datetime
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator
from pydantic.json_schema import SkipJsonSchema

from daskshap.config.options import Options, Section, setting, shaped
from daskshap.errors import InputError, refuse_credentials


def _location(path: Any) -> Any:
    path = os.fspath(path) if isinstance(path, os.PathLike) else path
    if isinstance(path, str):
        refuse_credentials(path)
    return path


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone. Use one like 'America/New_York'.") from None
    return name


def _encoding(name: str) -> str:
    try:
        "".encode(name).decode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding. Use one like 'cp1252'.") from None
    return name


def _moment(value: Any) -> Any:
    if isinstance(value, date):
        value = value.isoformat()
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{value!r} is not a date or time. Write it as 2013-01-31.") from None


def _listed(columns: Any) -> Any:
    return [columns] if isinstance(columns, str) else columns


def _distinct(by: By) -> By:
    crossed = dict.fromkeys(tuple(dict.fromkeys(_listed(each))) for each in by)
    return [each[0] if len(each) == 1 else list(each) for each in crossed if each]


def _edge(value: Any) -> Any:
    if isinstance(value, str) and _RELATIVE.fullmatch(value.strip()):
        return value.strip()
    try:
        return _moment(value)
    except ValueError as error:
        raise ValueError(f"{error} Or count back, as '-30d', '-12h' or '-4w'.") from None


def or_short(handler: Any, core: Any, *types: str) -> Any:
    """The JSON Schema of a table that may also be written as one value of these types."""
    schema = handler(core)
    handler.resolve_ref_schema(schema)["type"] = ["object", *types]
    return schema


_RELATIVE = re.compile(r"-\d{1,4}[hdw]")
Location = Annotated[str, BeforeValidator(_location), Field(min_length=1)]
_TEXT = WithJsonSchema({"type": "string"})  # as editors see a date of TOML
Moment = Annotated[datetime, BeforeValidator(_moment), _TEXT]
Edge = Annotated[Any, BeforeValidator(_edge), _TEXT]  # a datetime, or a relative time as text
Encoding = Annotated[str, AfterValidator(_encoding)]
Columns = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
By = list[str | list[str]]
Groupings = Annotated[
    By, BeforeValidator(_listed, json_schema_input_type=By | str), AfterValidator(_distinct)
]
Edges = tuple[datetime | str | None, datetime | str | None]
Function = Annotated[str, shaped(r"[\w.]+:[\w.]+", "Write it as package.module:name")]
Window = Literal["hour", "day", "week", "month"]


class ModelSection(Section):
    path: Location | None = setting(
        None, "A model file, a folder that MLflow or Spark ML saved, or an MLflow URI."
    )
    callable: Function | None = setting(
        None, "A function in place of a file, as `package.module:name`."
    )
    import_path: Location | None = setting(
        None, "Where to look for that module first; by default the job's folder."
    )
    allow_pickle: bool = setting(False, "Load a pickle or joblib file, which runs code.")
    on_change: Literal["refuse", "keep"] = setting(
        "refuse", "With `keep`, stored rows stay when the model changes, and new ones take it."
    )
    fitted: SkipJsonSchema[Any] = Field(None, exclude=True, repr=False)  # only from Python

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> Any:
        return or_short(handler, core, "string")

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if isinstance(given, str | os.PathLike):
            return {"path": given}
        return given if isinstance(given, dict | ModelSection) else {"fitted": given}

    @model_validator(mode="after")
    def _one_model(self) -> ModelSection:
        if sum(each is not None for each in (self.path, self.callable, self.fitted)) != 1:
            raise ValueError("give either model.path or model.callable.")
        return self

    @property
    def source(self) -> str | None:
        return self.path or self.callable


class Dialect(Section):
    """What a CSV file cannot always tell about itself."""

    encoding: Encoding = setting("utf-8-sig", "The encoding of CSV files.")
    decimal: Literal[".", ","] | None = setting(
        None, "The decimal mark of CSV files. By default it is worked out."
    )
    time_format: str | None = setting(
        None,
        "The form of times, such as `%d/%m/%Y` or `%Y%m%d`; or `epoch_s`, `epoch_ms`, `epoch_us` "
        "or `epoch_ns`. For text, it is worked out by default.",
    )


class DataSection(Dialect):
    path: Location | None = setting(
        None, "A file, folder or glob, or a Delta or Iceberg table; on a disk or an object store."
    )
    catalog: str | None = setting(None, "The name by which PyIceberg knows the table's catalog.")
    table: str | None = setting(None, "An Iceberg table in that catalog, in place of a path.")
    keep: Columns = setting([], "Columns to copy beside the values, such as an id.")
    time: str | None = setting(None, "The column that has each row's time.")
    timezone: Annotated[str, AfterValidator(_zone)] = setting(
        "UTC", "The zone of the windows, and of times that have none."
    )
    features: Columns | None = setting(
        None, "The columns of a model that has no names for them, or its one vector column."
    )
    label: str | None = setting(
        None,
        "The column of true labels, for metrics and for a loss. It is null until one is known.",
    )
    weight: str | None = setting(
        None, "A column of row weights, such as exposure, for every summary, metric and alert."
    )
    start: Edge | None = setting(
        None,
        "Leave out rows before this time, and those that have none. `-30d` and `-4w` count back "
        "from the start of today, and `-12h` from the start of this hour.",
    )
    end: Edge | None = setting(
        None, "Leave out rows from this time on, and those that have none. It may count back too."
    )
    on_error: Literal["fail", "skip"] = setting(
        "fail", "With `skip`, a bad file is left out, listed, and tried again by the next run."
    )

    @model_validator(mode="after")
    def _one_table(self) -> DataSection:
        if (self.path is None) == (self.table is None) or (self.catalog and self.path):
            raise ValueError("give either data.path, or data.table and its data.catalog.")
        return self

    @property
    def source(self) -> str:
        return self.path or f"{self.table} in the catalog {self.catalog or 'default'}"

    @property
    def copied(self) -> list[str]:
        return list(dict.fromkeys([*self.keep, *filter(None, [self.time])]))


class LabelsSection(Section):
    """Labels that are kept in a table of their own, and may come later than their rows."""

    path: Location = setting(..., "The table of labels, given like `data.path`.")
    key: Columns = setting(..., "The column or columns that both tables have.", min_length=1)
    column: str = setting(..., "The column that has the labels.")

    @model_validator(mode="after")
    def _distinct(self) -> LabelsSection:
        if self.column in self.key:
            raise ValueError(f"{self.column!r} cannot be both the key and the label's column.")
        return self


class ExplainerSection(Options):
    background: Location | None = setting(
        None, "A table whose rows stand in for absent features, given like `data.path`."
    )


class ReduceSection(Section):
    window: Window | None = setting(
        None, "The length of a window; by default a day. Weeks start on Monday."
    )
    by: Groupings = setting(
        [],
        "Columns to split the summaries by. Each value of each is a segment. An item that is a "
        "list crosses its columns.",
    )
    bins: dict[str, Annotated[list[float], AfterValidator(lambda x: sorted(set(x)))]] = setting(
        {},
        "The edges at which a numeric column of `by` is cut; `[]` keeps each value apart. By "
        "default one with many values is cut into fifths.",
    )
    interactions: bool = setting(False, "Compute interaction matrices.")
    interaction_rows: int | None = setting(
        None, "Compute them on a fixed sample of this many rows, not on all.", gt=0, le=10**6
    )
    summary_mb: int = setting(1024, "Refuse a job whose summaries would be larger.", gt=0)

    @model_validator(mode="after")
    def _bins_are_of_segments(self) -> ReduceSection:
        if stray := [name for name in self.bins if name not in columns_in(self.by)]:
            raise ValueError(f"bins has {stray[0]!r}, which is not in `by`. Add it there.")
        return self


def columns_in(by: By) -> list[str]:
    return list(dict.fromkeys(name for each in by for name in _listed(each)))


class OutputSection(Section):
    path: Location = setting(..., "A new or empty folder, outside the input.")
    values: bool = setting(True, "Store every row's values, and not only the summaries.")
    retain: bool | None = setting(
        None,
        "Whether results stay when their rows expire. By default they do in a job with a time "
        "column. With `false`, the results mirror the table. With `true`, they also stay where "
        "a run would otherwise stop to ask.",
    )
    format: Literal["parquet", "delta"] = setting(
        "parquet", "With `delta`, `values/` is also a Delta table."
    )


class ReportSection(Section):
    rows: bool = setting(False, "Put whole rows and their kept columns on the page.")


class ExportSection(Section):
    prometheus: Location | None = setting(
        None, "The path of a text file of metrics, or the URL of a Pushgateway."
    )
    mlflow: str | None = setting(None, "The name of an MLflow experiment.", min_length=1)


class Tls(Section):
    ca_file: Location = setting(..., "The certificate of the authority.")
    cert: Location = setting(..., "The driver's certificate.")
    key: Location | None = setting(None, "Its private key, if that is in a file of its own.")


class ClusterSection(Section):
    engine: Literal["dask", "spark", "serial"] = setting("dask", "What runs the tasks.")
    workers: int | None = setting(
        None, "The workers of a local cluster; by default one for each core.", gt=0
    )
    address: Location | None = setting(
        None, "A Dask scheduler, a Spark master, or a Spark Connect server as `sc://host:15002`."
    )
    tls: Tls | None = setting(
        None, "The certificates for a Dask address that starts with `tls://`."
    )
    timeout: float = setting(
        600, "Seconds to wait for the scheduler, or to go without any worker.", gt=0
    )


def edges_of(period: Any, what: str = "--only") -> Edges:
    """From `START..END` or a pair, of which one may be left out."""
    given = period.split("..") if isinstance(period, str) else period
    if not isinstance(given, tuple | list) or len(given) != 2 or not any(given):
        raise InputError(
            f"{what} is {period!r}. Write it as START..END, such as 2013-01-07..2013-01-08 for "
            "one day; the end is excluded."
        )
    try:
        start, end = (_edge(each) if each else None for each in given)
    except ValueError as error:
        raise InputError(f"{what}: {error}") from None
    return start, end
