"""Bring a job's exports up to date. The results are whole by then, so nothing here fails a run."""

from importlib import import_module
from typing import Any

from daskshap.config.sections import ExportSection
from daskshap.errors import InputError, with_cause
from daskshap.logs import log
from daskshap.report.plot_data import PlotData
from daskshap.storage import Folder


def exporters(settings: ExportSection) -> list[tuple[str, str, Any]]:
    """The key, the target and the module of each one that is asked for."""
    found = []
    for key, target in settings:
        try:
            found += [(key, target, import_module(f"{__package__}.{key}"))] if target else []
        except ImportError as error:
            raise InputError(
                f"export.{key} needs the package {error.name}. Install the extra `{key}`."
            ) from None
    return found


def export(settings: ExportSection, folder: Folder, data: PlotData) -> None:
    """Each works from the whole record, so the next run makes up for one that fails."""
    for key, target, exporter in exporters(settings):
        try:
            exporter.export(target, folder, data)
        except Exception as error:
            log.warning(f"export.{key} failed: {with_cause(error)}. The next run will catch up.")
