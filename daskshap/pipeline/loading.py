"""Load a job's model, from its file or from its module."""

from functools import reduce
from typing import Any, NamedTuple

from daskshap.engines.user_code import UserCode
from daskshap.errors import InputError, first_line
from daskshap.job import ModelSection
from daskshap.models import files


class Loaded(NamedTuple):
    fitted: Any
    content: bytes  # what identifies the model
    code: UserCode  # what a worker must import before it can load the model


def load_model(section: ModelSection) -> Loaded:
    if section.path:
        content = files.read_model(section.path)
        fitted = files.load_model(section.path, content, section.allow_pickle)
        return Loaded(fitted, content, UserCode(section.import_path))
    name, _, attribute = str(section.callable).partition(":")
    try:
        code, module = UserCode.load(section.import_path, name)
        fitted = reduce(getattr, attribute.split("."), module)
    except Exception as error:
        raise InputError(
            f"cannot load model.callable {section.callable!r}: {type(error).__name__}: "
            f"{first_line(error)}. Its module must be installed, or lie beside the job file."
        ) from None
    return Loaded(fitted, f"{section.callable}\n{code.source}".encode(), code)
