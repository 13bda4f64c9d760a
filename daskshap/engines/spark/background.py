"""Calls that may never return, since Spark's clients wait for ever for a lost server."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

ANSWER_SECONDS = 2  # to wait for a small request


def in_background(call: Callable[[], Any]) -> Future[Any]:
    """Unlike a pool's thread, one that waits for a lost server does not keep the process alive."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
