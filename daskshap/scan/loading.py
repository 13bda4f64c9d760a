"""Load a job's model: from where it is stored, or from its module."""

from dataclasses import replace
from functools import reduce

from daskshap.config.sections import ModelSection
from daskshap.engines.user_code import UserCode
from daskshap.errors import InputError, with_cause
from daskshap.models.sources import open_source
from daskshap.models.sources.source import Source


def load_model(section: ModelSection) -> tuple[Source, UserCode]:
    """With what a worker must import before it can load the model."""
    if not section.callable:
        given = section.path or section.fitted
        return open_source(given, section.allow_pickle), UserCode(section.import_path)
    name, _, attribute = str(section.callable).partition(":")
    try:
        code, module = UserCode.load(section.import_path, name)
        fitted = reduce(getattr, attribute.split("."), module)
    except Exception as error:
        raise InputError(
            f"cannot load model.callable {section.callable!r}: {with_cause(error)}. Its module "
            "must be installed, or lie beside the job file."
        ) from None
    content = f"{section.callable}\n{code.source}".encode()
    return replace(open_source(fitted, section.allow_pickle), content=content, is_code=True), code
