"""Our end of one game process."""

import contextlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Literal

from jromance_envs.contract import EnvError

WORKER = Path(__file__).with_name("worker.py")
PYTHON_VARIABLE = "JROMANCE_SMAC_PYTHON"


class GameError(Exception):
    """A game process failed, and is of no further use."""

    def __init__(self, kind: str, cause: str) -> None:
        super().__init__(f"{kind}: {' '.join(cause.split())}".removesuffix(": "))
        self.kind = kind


class GameProcess:
    """Sending and receiving are apart, so that several games can work at once."""

    def __init__(self, game: dict[str, Any], timeout_seconds: float) -> None:
        """`game` holds the arguments of the worker's `Game`."""
        self._timeout_seconds = timeout_seconds
        self._connection, theirs = multiprocessing.Pipe()
        python = os.environ.get(PYTHON_VARIABLE) or sys.executable
        try:
            with theirs:
                # In a session of its own, Ctrl-C spares it, and one signal reaches its game too.
                self._process = subprocess.Popen(
                    [python, WORKER, str(theirs.fileno()), json.dumps(game)],
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
        except OSError as error:
            raise EnvError(
                f"cannot start {python}: {error.strerror}; check {PYTHON_VARIABLE}"
            ) from None

    def send(self, actions: list[int] | Literal["sizes"] | None) -> None:
        """Ask for a step, for the map's sizes, or with None for a new episode."""
        self._deadline = time.monotonic() + self._timeout_seconds
        with contextlib.suppress(OSError):  # `receive` reports a process that has gone.
            self._connection.send_bytes(json.dumps(actions).encode())

    def receive(self) -> dict[str, Any]:
        """Its next answer. It raises `GameError` if that is a failure, or late."""
        try:
            if not self._connection.poll(max(self._deadline - time.monotonic(), 0)):
                raise GameError("TimeoutError", f"no answer in {self._timeout_seconds:g} s")
            answer = json.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise GameError("ConnectionError", "the game's process ended") from None
        if "error" in answer:
            raise GameError(*answer["error"])
        return answer

    def hang_up(self) -> None:
        """Let it start closing its game."""
        self._connection.close()

    def end(self, grace_seconds: float = 2) -> None:
        """Hang up, and kill whatever has not ended after the grace."""
        self.hang_up()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(grace_seconds)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
