"""Try again after a fault of storage, which may pass; never after bad data or a refusal."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import tenacity

from daskshap.errors import RefusalError, StorageError, first_line

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_PAUSES = (0.2, 1, 4)  # seconds before each retry
# The clients of object stores have errors of their own.
_CLIENTS = ("aiohttp", "azure", "botocore", "gcsfs", "google")
_NO_CREDENTIALS = ("NoCredentialsError", "ClientAuthenticationError", "DefaultCredentialsError")


def retried(
    function: Callable[Arguments, Result], answers: tuple[type[Exception], ...] = ()
) -> Callable[Arguments, Result]:
    """A decorator. The errors in `answers` are for the caller, and so are not tried again."""

    def may_pass(error: BaseException) -> bool:
        return is_storage_fault(error) and not _is_refusal(error) and not isinstance(error, answers)

    @wraps(function)
    def patient(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        attempts = tenacity.Retrying(
            retry=tenacity.retry_if_exception(may_pass),
            wait=tenacity.wait_chain(*map(tenacity.wait_fixed, _PAUSES)),
            stop=tenacity.stop_after_attempt(len(_PAUSES) + 1),
            reraise=True,
        )
        try:
            return attempts(function, *arguments, **named)
        except Exception as error:
            if _is_refusal(error):
                raise RefusalError(
                    f"no permission for the job's storage: {first_line(error)}. Check its "
                    "credentials and their rights, and run again; finished work is kept."
                ) from None
            if may_pass(error):
                raise StorageError(
                    f"storage failed {len(_PAUSES) + 1} times in a row: {first_line(error)}. "
                    "Run again once it is back; finished work is kept."
                ) from None
            raise

    return patient


def is_storage_fault(error: BaseException) -> bool:
    if error.__cause__ and type(error) is RuntimeError:  # as Azure's client wraps a failed upload
        return is_storage_fault(error.__cause__)
    return isinstance(error, OSError) or type(error).__module__.startswith(_CLIENTS)


def _is_refusal(error: BaseException) -> bool:
    """Each client has its own way to say 401 or 403."""
    if error.__cause__ and type(error) is RuntimeError:
        return _is_refusal(error.__cause__)
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return is_storage_fault(error) and (
        isinstance(error, PermissionError)
        or status in (401, 403)
        or str(error).startswith("Forbidden")
        or type(error).__name__ in _NO_CREDENTIALS
    )
