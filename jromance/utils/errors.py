"""The failures that a command reports in one line, with no traceback."""

import difflib
import logging
from collections.abc import Iterable
from pathlib import Path


class InputError(ValueError):
    """A setting, file or folder cannot be used."""


class UnplayableError(InputError):
    """An attack needs something that the team or the game does not have."""


class DivergedError(FloatingPointError):
    """Training produced a NaN or an infinity, in the run at `folder` if it has one."""

    def __init__(self, message: str, folder: Path | None = None) -> None:
        super().__init__(message)
        self.folder = folder


class Stopped(KeyboardInterrupt):
    """A signal ended a run, which has saved its work."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def notify(message: str) -> None:
    """Tell the user of something that stops nothing. It goes to stderr unless logging is set up."""
    logging.getLogger("jromance").warning("note: %s", message)


def nearest(word: str, choices: Iterable[str]) -> str:
    """The choice that `word` most resembles."""
    return difflib.get_close_matches(word, list(choices), n=1, cutoff=0)[0]
