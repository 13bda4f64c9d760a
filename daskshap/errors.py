"""Failures that users see as one message, without a traceback."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

STOPPED = "stopped. Finished work is kept; run again to go on."


class DaskshapError(Exception):
    """The base of every error that daskshap raises on purpose. Its message says what to do.

    Example:
        >>> issubclass(daskshap.InputError, daskshap.DaskshapError)
        True
    """

    exit_code = 1


class InputError(DaskshapError, ValueError):
    """The job, model or data is wrong, so trying again cannot help. A command exits with 2.

    Example:
        >>> try:
        ...     explainer(homes[["rooms"]])
        ... except daskshap.InputError as error:
        ...     print(error.exit_code)
        2
    """

    exit_code = 2


class TableError(InputError):
    """The input's files are at fault together, so skipping one of them is no answer."""


class RunError(DaskshapError, RuntimeError):
    """A check did not hold, or the cluster or storage gave out. A command exits with 1.

    Finished work is kept, so run the same job again.

    Example:
        >>> daskshap.RunError.exit_code
        1
    """


class StorageError(RunError):
    """Storage kept failing, which may be so for one worker alone."""


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Say which file or table an error is about."""
    try:
        yield
    except DaskshapError as error:
        error.args = (f"{source}: {error}",)
        raise


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def listing(items: Iterable[object], most: int = 8) -> str:
    """A list short enough for a message."""
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def first_line(error: BaseException) -> str:
    """Another library's error, without a native stack trace, or the password in a URL."""
    lines = re.sub(r"://[^/\s]*:[^/\s]*@", "://", str(error)).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__
