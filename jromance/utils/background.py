"""The threads that compile. This does not import JAX."""

import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_THREADS = ThreadPoolExecutor(3)
_submitted: weakref.WeakSet[Future[Any]] = weakref.WeakSet()


def in_background(work: Callable[[], Any]) -> Future[Any]:
    """Begin `work` as soon as a thread is free."""
    _submitted.add(future := _THREADS.submit(work))
    return future


def cancel_waiting() -> None:
    """Drop the work that has not begun. Python would do it all before it exits."""
    for future in list(_submitted):
        future.cancel()
