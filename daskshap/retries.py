"""Try again after a fault of storage, which may pass; never after bad data or a refusal."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from daskshap.errors import RunError, StorageError, first_line

Result = TypeVar("Result")

_PAUSES = (0.2, 1, 4)  # seconds before each retry
# The clients of object stores have errors of their own.
_CLIENTS = ("aiohttp", "azure", "botocore", "gcsfs", "google")
_NO_CREDENTIALS = ("NoCredentialsError", "ClientAuthenticationError", "DefaultCredentialsError")


def retried(function: Callable[..., Result], *arguments: Any) -> Result:
    pauses = iter(_PAUSES)
    while True:
        try:
            return function(*arguments)
        except Exception as error:
            if is_refusal(error):
                raise RunError(
                    f"no permission for the job's storage: {first_line(error)}. Check its "
                    "credentials and their rights, and run again; finished work is kept."
                ) from None
            if not is_storage_fault(error):
                raise
            if (pause := next(pauses, None)) is None:
                raise StorageError(
                    f"storage failed {len(_PAUSES) + 1} times in a row: {first_line(error)}. "
                    "Run again once it is back; finished work is kept."
                ) from None
        time.sleep(pause)


def is_storage_fault(error: BaseException) -> bool:
    if error.__cause__ and type(error) is RuntimeError:  # as Azure's client wraps a failed upload
        return is_storage_fault(error.__cause__)
    return isinstance(error, OSError) or type(error).__module__.startswith(_CLIENTS)


def is_refusal(error: BaseException) -> bool:
    """Each client has its own way to say 401 or 403."""
    if error.__cause__ and type(error) is RuntimeError:
        return is_refusal(error.__cause__)
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return is_storage_fault(error) and (
        isinstance(error, PermissionError)
        or status in (401, 403)
        or str(error).startswith("Forbidden")
        or type(error).__name__ in _NO_CREDENTIALS
    )
