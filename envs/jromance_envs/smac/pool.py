"""Sharing a few game processes among the episodes of compiled programs."""

import dataclasses
import itertools
import logging
import secrets
from collections.abc import Sequence
from typing import Any

from jromance_envs.contract import EnvError
from jromance_envs.smac.process import GameError, GameProcess

Answer = dict[str, Any]
NO_EPISODE = 0
logger = logging.getLogger(__name__)


@dataclasses.dataclass(eq=False)
class Seat:
    process: GameProcess | None = None
    episode: int = NO_EPISODE
    """The ticket of the episode in progress. Random, so that none survives in a checkpoint."""
    used_at: int = -1
    failures: int = 0
    """Since it last finished an episode."""


class Pool:
    """An answer holds the game's frame and its ticket as "episode". None drops the episode."""

    def __init__(
        self, game: dict[str, Any], size: int, timeout_seconds: float, retries: int
    ) -> None:
        self._game, self._timeout_seconds, self._retries = game, timeout_seconds, retries
        self._seats = [Seat() for _ in range(size)]
        self._clock = itertools.count()
        self._stepped_at = 0
        self.lost_episodes = 0

    def probe(self) -> Answer:
        """Launch one game with no second try, which is how a faulty set-up shows."""
        process = self._process(self._seats[0])
        self._seats[0].episode = NO_EPISODE
        process.send(None)
        return process.receive()

    def start(self, count: int) -> list[Answer | None]:
        """New episodes, as far as seats are free, or were left out of the last step.

        Training's episodes are left out while a test runs. They give way, and are dropped.
        """
        idle = [s for s in self._seats if s.episode == NO_EPISODE or s.used_at < self._stepped_at]
        idle.sort(key=lambda seat: (seat.episode != NO_EPISODE, not seat.process, seat.used_at))
        for seat in idle[:count]:
            seat.episode = 1 + secrets.randbelow(2**31 - 1)
        answers = self._ask(dict.fromkeys(idle[:count]))
        return [*answers.values(), *[None] * (count - len(answers))]

    def step(self, episodes: Sequence[int], actions: Sequence[list[int]]) -> list[Answer | None]:
        """Step each of these episodes in its process, and give the answers."""
        self._stepped_at = next(self._clock)
        playing = {seat.episode: seat for seat in self._seats if seat.episode != NO_EPISODE}
        seats = [playing.get(episode) for episode in episodes]
        answers = self._ask({seat: sent for seat, sent in zip(seats, actions, strict=True) if seat})
        return [answers[seat] if seat else None for seat in seats]

    def close(self) -> None:
        """End all its processes."""
        processes = [seat.process for seat in self._seats if seat.process]
        self._seats = [Seat() for _ in self._seats]
        for process in processes:
            process.hang_up()
        for process in processes:
            process.end()

    def _process(self, seat: Seat) -> GameProcess:
        seat.process = seat.process or GameProcess(self._game, self._timeout_seconds)
        return seat.process

    def _ask(self, requests: dict[Seat, list[int] | None]) -> dict[Seat, Answer | None]:
        for seat, request in requests.items():
            seat.used_at = next(self._clock)
            self._process(seat).send(request)
        return {seat: self._receive(seat, sent is not None) for seat, sent in requests.items()}

    def _receive(self, seat: Seat, is_step: bool) -> Answer | None:
        try:
            answer = self._process(seat).receive() | {"episode": seat.episode}
        except GameError as error:
            # Dropping these would hide a fault, and bias a score.
            if is_step and error.kind == "AssertionError":
                raise EnvError(f"the game refused an action as unavailable ({error})") from None
            self._drop(seat, error)
            return None
        if answer.get("terminated") or answer.get("truncated"):
            seat.episode, seat.failures = NO_EPISODE, 0
        return answer

    def _drop(self, seat: Seat, error: GameError) -> None:
        self._process(seat).end()
        seat.process, seat.episode, seat.failures = None, NO_EPISODE, seat.failures + 1
        if seat.failures > self._retries:
            raise EnvError(
                f"a game failed {seat.failures} times without finishing an episode, "
                f"the last time with {error}"
            )
        self.lost_episodes += 1
        logger.warning("Dropped an episode (%d so far) after %s", self.lost_episodes, error)
