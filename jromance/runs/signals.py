"""Letting a run reach a checkpoint before a signal ends it."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Note the first Ctrl-C or SIGTERM in the list instead of acting on it. A second one acts."""
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(number: int, frame: object) -> None:
        received.append(number)
        restore()

    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        restore()
