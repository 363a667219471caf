"""Running a command to its exit status."""

import contextlib
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence

from jromance.utils.background import cancel_waiting
from jromance.utils.cores import use_every_core
from jromance.utils.errors import DivergedError, InputError, Stopped
from jromance.utils.signals import stopping_signals


def run(command: Callable[[Sequence[str] | None], None], argv: Sequence[str] | None = None) -> int:
    """The command's exit status. Failures that are not bugs take one line."""
    use_every_core()
    # Importing and tracing make millions of objects that stay, and are not worth searching often.
    gc.set_threshold(100_000, 20, 100)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name can hold any bytes.
        is_utf8 = sys.stdout.encoding.lower() == "utf-8"
        sys.stdout.reconfigure(errors="surrogateescape" if is_utf8 else "backslashreplace")
    try:
        with stopping_signals():
            command(argv)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has all that it wants, as `head` does.
        _drop_output()
        return 128 + 13
    except InputError as error:
        return _fail(f"error: {error}", 2)
    except (DivergedError, OSError) as error:
        try:
            sys.stdout.flush()
        except OSError:  # It was the output itself that failed.
            _drop_output()
        return _fail(f"error: {error}", 1)
    except Stopped as stop:
        return _fail(str(stop), 128 + stop.signal_number)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    finally:
        cancel_waiting()
    return 0


def _drop_output() -> None:
    """Python would try to write what is left once more as it exits, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str, status: int) -> int:
    with contextlib.suppress(OSError):  # After a hang-up, nobody is listening.
        print(message, file=sys.stderr)
    return status
