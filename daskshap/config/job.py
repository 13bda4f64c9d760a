"""A job: its sections together, read from a file and from settings, with its paths anchored."""

from __future__ import annotations

import json
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, model_validator

from daskshap.config.monitoring import DriftSection, NotifySection, Reference
from daskshap.config.options import Reasons, Section, described, keys, kinds_of, setting
from daskshap.config.sections import (
    ClusterSection,
    DataSection,
    ExplainerSection,
    ExportSection,
    LabelsSection,
    ModelSection,
    OutputSection,
    ReduceSection,
    ReportSection,
)
from daskshap.errors import InputError, naming, refuse_credentials

UNMONITORED = "This job is not monitored: set data.time, and leave drift.enabled on."

_LOCATIONS = ("path", "import_path", "background", "data", "prometheus")


class Job(Section):
    """What to explain, with which model, and where to put the results.

    A job has the same sections as a job file, each given as a dict. Only `model`, `data` and
    `output` are required. A wrong or unknown key raises `InputError` at once.

    Args:
        **sections: The sections, by name. `model` may also be a fitted model, or anything else
            that `Explainer` takes.

    Example:
        >>> job = daskshap.Job(model="model.json", data={"path": "homes"}, output={"path": "out"})
        >>> job.explainer.method
        'auto'
    """

    name: str | None = setting(
        None,
        "The job's name in messages, pages and metrics; by default that of the output folder.",
        min_length=1,
        max_length=200,
    )
    model: ModelSection = setting(..., "The model to explain.")
    data: DataSection = setting(..., "The table whose rows are explained.")
    labels: LabelsSection | None = setting(None, "Labels that are kept in a table of their own.")
    explainer: ExplainerSection = Field(
        default_factory=ExplainerSection, description="How the values are defined and computed."
    )
    reasons: Reasons | None = setting(None, "With this section, each row gets its top reasons.")
    reduce: ReduceSection = Field(
        default_factory=ReduceSection, description="Which summaries are made."
    )
    drift: DriftSection | None = setting(
        None, "How the job is monitored. Any with a time column is."
    )
    notify: NotifySection | None = setting(None, "Whom to tell when an incident opens or ends.")
    report: ReportSection = Field(default_factory=ReportSection, description="What the page shows.")
    export: ExportSection = Field(
        default_factory=ExportSection, description="Where else each run puts its numbers."
    )
    output: OutputSection = setting(..., "Where the results go.")
    cluster: ClusterSection = Field(
        default_factory=ClusterSection, description="Where the work is done."
    )

    def __init__(self, /, **sections: Any) -> None:
        try:
            super().__init__(**sections)
        except ValidationError as error:
            raise described(Job, error) from None

    @model_validator(mode="after")
    def _consistent(self) -> Job:
        data, drift = self.data, self.drift or DriftSection()
        timed = {
            "reduce.window": self.reduce.window,
            "data.start": data.start,
            "data.end": data.end,
            "drift.reference": drift.reference and not drift.has_external_reference,
            "drift.max_age": drift.max_age,
        }
        if not data.time and (needy := [key for key, value in timed.items() if value]):
            raise ValueError(f"{needy[0]} needs a time column. Set data.time.")
        if self.explainer.scale == "loss" and not (data.label or self.labels):
            raise ValueError("scale = 'loss' needs the labels. Set data.label, or [labels].")
        if self.labels and data.label:
            raise ValueError("the labels are given twice. Remove data.label, or [labels].")
        if self.notify and not monitoring_of(self):
            raise ValueError(f"notify tells of incidents. {UNMONITORED}")
        if self.output.format == "delta" and not self.output.values:
            raise ValueError("output.format is that of the values. Remove it, or output.values.")
        if self.reasons and not self.output.values:
            raise ValueError(
                "reasons are stored with the values. Set reasons.only, not output.values."
            )
        return self

    @classmethod
    def load(cls, path: str | os.PathLike[str], settings: Iterable[str] = ()) -> Job:
        """Read a job file.

        Args:
            path: A TOML or JSON file. Relative paths in the job start at its folder.
            settings: Changes to the file, each as `section.key=value`, like those of `--set`.

        Returns:
            The job.

        Example:
            >>> text = 'model.path = "model.json"\\ndata.path = "homes"\\noutput.path = "out"'
            >>> _ = Path("job.toml").write_text(text)
            >>> daskshap.Job.load("job.toml", ["cluster.workers=4"]).cluster.workers
            4
        """
        sections, folder = read_settings(path), Path(path).absolute().parent
        with naming(os.fspath(path)):
            return cls.changed(sections, settings).anchored(folder)

    @classmethod
    def changed(cls, sections: dict[str, Any], settings: Iterable[str]) -> Job:
        for change in settings:
            _apply(sections, change)
        return cls(**sections)

    def anchored(self, folder: Path) -> Job:
        """The same job, with its relative paths starting at a folder."""
        sections = self.model_dump(exclude_unset=True)
        if self.model.callable:
            sections["model"].setdefault("import_path", ".")
        for holder, key in locations(sections):
            holder[key] = anchored(holder[key], folder)
        sections["model"]["fitted"] = self.model.fitted
        return Job(**sections)


def monitoring_of(job: Job) -> DriftSection | None:
    """The settings of its monitor, if it has one."""
    drift = job.drift or DriftSection()
    return drift if drift.enabled and (job.data.time or drift.reference) else None


def reference_of(job: Job) -> Reference | None:
    drift = monitoring_of(job)
    return drift.reference if drift else None


def json_schema() -> str:
    """Of a job file, for editors."""
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Job.model_json_schema()
    return json.dumps(schema | {"description": "A daskshap job."}, indent=1, ensure_ascii=False)


def locations(sections: dict[str, Any], name: str = "") -> list[tuple[dict[str, Any], str]]:
    """Every path in a job's sections, as the table that holds it and its key there."""
    found = []
    for key, value in sections.items():
        if isinstance(value, dict) and key not in ("groups", "categories", "names", "bins"):
            found += locations(value, key)
        elif value and (name == "tls" or key in _LOCATIONS):
            found.append((sections, key))
    return found


def is_registry_uri(path: str) -> bool:
    return path.startswith(("models:/", "runs:/", "mlflow-artifacts:/"))


def anchored(path: str, folder: Path) -> str:
    """With forward slashes, which every system reads."""
    if "://" in path or is_registry_uri(path):
        return path
    return os.path.abspath(folder / os.path.expanduser(path)).replace(os.sep, "/")


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    refuse_credentials(os.fspath(path))
    parse = json.loads if Path(path).suffix == ".json" else tomllib.loads
    try:
        return dict(parse(Path(path).read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check its path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}. Correct its syntax there.") from None


def typed(text: str) -> Any:
    """A value typed on the command line: TOML where it reads as that, else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _apply(sections: dict[str, Any], change: str) -> None:
    key, equals, text = (part.strip() for part in change.partition("="))
    if not equals or ("." not in key and key != "name"):
        raise InputError(f"cannot set {key!r}. Write it as section.key=value.")
    *parents, last = key.split(".")
    for parent in parents:
        if not isinstance(sections.get(parent), dict):
            sections[parent] = {}
        sections = sections[parent]
    value, field = typed(text), dict(keys(Job)).get(key)
    takes_text = field and kinds_of(field) == [str]
    sections[last] = text if takes_text and not isinstance(value, str) else value
