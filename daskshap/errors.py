"""Failures that users see as one message, without a traceback."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

STOPPED = "stopped. Finished work is kept; run again to go on."

# Each with what is left of a match. In Azure's URLs, a name before `@` is that of a container.
_CREDENTIALS = [
    (re.compile(r"://[^/\s:@]*:(?!\d+/)[^\s]*@"), "://"),  # a password may hold `/` and `@`
    (re.compile(r"(?<!abfs)(?<!abfss)(?<!wasb)(?<!wasbs)(?<!az)://[^/\s]*@"), "://"),
    (re.compile(r"(https?://[^\s?#]*)[?#][^\s'\"]+", re.IGNORECASE), r"\1"),
    (re.compile(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*"), r"\1"),
]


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


class RefusalError(RunError):
    """Storage does not accept the job's credentials."""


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
    """Another library's error, where its first line says all."""
    lines = without_credentials(str(error)).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__


def with_cause(error: BaseException) -> str:
    """An error of the user's model on one line. Its cause may come last, or be another error."""
    said = f"{type(error).__name__}: {_on_one_line(error)}"
    root, seen = error, {id(error)}
    while (cause := _cause_of(root)) is not None and id(cause) not in seen:
        root = cause
        seen.add(id(root))
    if _on_one_line(root) not in said:
        said += f", caused by {type(root).__name__}: {_on_one_line(root)}"
    return said


def _cause_of(error: BaseException) -> BaseException | None:
    return error.__cause__ if error.__suppress_context__ else error.__context__


def _on_one_line(error: BaseException) -> str:
    """Without a native stack trace. If it is long, its middle is probably a printed table."""
    text = without_credentials(str(error)).partition("Stack trace:")[0]
    text = " ".join(text.split()).rstrip(".")
    return text if len(text) <= 700 else f"{text[:300]} … {text[-400:]}"


def without_credentials(text: str) -> str:
    for pattern, rest in _CREDENTIALS:
        text = pattern.sub(rest, text)
    return text


def refuse_credentials(url: str) -> None:
    """Paths are stored and shown, so none may hold a secret."""
    unbroken = "".join(url.split())  # in a message a space ends a URL, but here it does not
    if without_credentials(unbroken) != unbroken:
        raise InputError(
            "a URL must not hold credentials: no user, password, token or query. Put them in the "
            "environment."
        )
