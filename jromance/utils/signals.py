"""Ending in good order on a signal. This does not import JAX.

SIGTERM and SIGHUP often come twice, to a process and to its group, so a repeat changes nothing.
"""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from jromance.utils.errors import Stopped

ENDINGS = (signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Note Ctrl-C, SIGTERM and SIGHUP in the list instead of acting. A second Ctrl-C acts."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    with _handling((signal.SIGINT, *ENDINGS), note):
        yield received


@contextlib.contextmanager
def stopping_signals() -> Iterator[None]:
    """Raise `Stopped` on SIGTERM or SIGHUP, so that the program unwinds as it does on Ctrl-C."""

    def stop(number: int, frame: object) -> None:
        if not _is_stopping():
            raise stopped_by(number)

    with _handling(ENDINGS, stop):
        yield


def stopped_by(number: int, advice: str = "") -> Stopped:
    """The exception for a signal, with any advice."""
    return Stopped(f"stopped by {signal.Signals(number).name}{advice}", number)


def on_hang_up(descriptor: int, action: Callable[[], Any]) -> None:
    """Act, in a thread, once the parent closes its end of a pipe. Even a killed parent does so."""

    def watch() -> None:
        with contextlib.suppress(OSError):
            while os.read(descriptor, 1):
                pass
        action()

    threading.Thread(target=watch, daemon=True).start()


@contextlib.contextmanager
def _handling(numbers: tuple[int, ...], handler: Callable[[int, Any], None]) -> Iterator[None]:
    """SIGHUP stays ignored under nohup. Only the main thread can have handlers."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                previous = signal.getsignal(number)
                if previous is not None and (number, previous) != (signal.SIGHUP, signal.SIG_IGN):
                    stack.callback(signal.signal, number, previous)
                    signal.signal(number, handler)
        yield


def _is_stopping() -> bool:
    """Whether the code that was interrupted is cleaning up after an earlier signal."""
    error = sys.exception()
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None
