"""A process that owns one game: `python worker.py SOCKET ARGUMENTS_AS_JSON`.

It needs only SMAC and the standard library, so it can run under another Python than ours. It
answers each request with one JSON object: a list of actions, null for a new episode, or "sizes".
"""

import contextlib
import functools
import hashlib
import inspect
import json
import os
import queue
import signal
import sys
import threading
from importlib.metadata import distributions
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

CLOSING_SECONDS = 5


class Game:
    def __init__(self, map_name: str, max_steps: Any = None, game_version: Any = None) -> None:
        if any(not found.version.startswith("3.") for found in distributions(name="protobuf")):
            # Newer protobufs accept the game's generated code only in this slower mode.
            os.environ.setdefault("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "python")
        from smac.env import StarCraft2Env

        # Only with `continuing_episode` does SMAC tell a time-out from a defeat.
        version = {"game_version": game_version} if game_version else {}
        self.env = StarCraft2Env(map_name=map_name, continuing_episode=True, **version)
        if max_steps:
            self.env.episode_limit = max_steps
        self.steps = -1  # Of the episode in progress.
        self.has_ended_once = False

    def answer(self, request: Any) -> dict[str, Any]:
        """Carry out one request."""
        if request == "sizes":
            return self.env.get_env_info()
        return self.reset() | {"versions": self.versions} if request is None else self.step(request)

    def reset(self) -> dict[str, Any]:
        """Start an episode, and give its first frame."""
        # Until an episode has ended, SMAC's reset launches one more game and spoils the reward's
        # scale. So the first episode is used if it is untouched, and otherwise played out.
        if self.steps == 0:
            return self._frame()
        while self.steps > 0 and not self.has_ended_once:
            self.step([list(row).index(1) for row in self.env.get_avail_actions()])
        restarts = self.env.force_restarts
        self.env.reset()
        if self.env.force_restarts != restarts:
            raise ConnectionError("the game restarted during a reset")
        self.steps = 0
        return self._frame()

    def step(self, actions: list[int]) -> dict[str, Any]:
        """Take the actions, and give the next frame."""
        reward, is_over, info = self.env.step(actions)
        if is_over and not info:
            raise ConnectionError("the connection to the game was lost")
        self.steps += 1
        self.has_ended_once |= bool(is_over)
        timed_out = bool(info.get("episode_limit"))
        return self._frame() | {
            "reward": float(reward),
            "terminated": bool(is_over) and not timed_out,
            "truncated": timed_out,
            "won": bool(info.get("battle_won")),
        }

    @functools.cached_property
    def versions(self) -> dict[str, str]:
        """SMAC's version number stays the same as its rules change, so its source is hashed."""
        source = Path(inspect.getfile(type(self.env))).read_text(encoding="utf-8")
        number = next((found.version for found in distributions(name="smac")), "unnumbered")
        controller = getattr(self.env, "_controller", None)
        return {
            "SMAC": f"{number} ({hashlib.sha256(source.encode()).hexdigest()[:8]})",
            "StarCraft II": controller.ping().game_version if controller else "unknown",
        }

    def _frame(self) -> dict[str, Any]:
        return {
            "observations": self.env.get_obs(),
            "state": self.env.get_state(),
            "action_mask": self.env.get_avail_actions(),
        }


def serve(connection: Connection, arguments: dict[str, Any]) -> None:
    """Answer requests for one game, until the other end hangs up."""
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(connection, requests), daemon=True).start()
    game = None
    try:
        while (request := requests.get()) is not EOFError:
            game = game or Game(**arguments)
            frame = game.answer(request)
            connection.send_bytes(json.dumps(frame, default=lambda array: array.tolist()).encode())
    except Exception as error:
        connection.send_bytes(json.dumps({"error": [type(error).__name__, str(error)]}).encode())
    finally:
        with contextlib.suppress(Exception):
            if game:
                game.env.close()  # This also removes the game's temporary files.
        _end_group()


def _listen(connection: Connection, requests: queue.SimpleQueue[Any]) -> None:
    """However the parent ends, its end of the socket closes. Then even a hung game must go."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            requests.put(json.loads(connection.recv_bytes()))
    requests.put(EOFError)
    threading.Timer(CLOSING_SECONDS, _end_group).start()


def _end_group() -> None:
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    del sys.path[0]  # This file's neighbours must not hide SMAC's own imports.
    serve(Connection(int(sys.argv[1])), json.loads(sys.argv[2]))
