"""Methods that are made of others."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
from jax import Array

from jromance.attacks.base import Attack
from jromance.learners.base import Clock, Regularizer
from jromance.methods.base import AttackerSet, Method, Turn
from jromance.rollout import Windows
from jromance.settings.kinds import Kind
from jromance.utils.errors import InputError
from jromance.utils.types import Metrics, Params, State


class Extended(NamedTuple):
    """The state of an `Extension`."""

    base: State
    """The built-in method's."""
    own: State
    """Yours."""


class Extension(Method):
    """A method on top of another, such as `setup.build("romance")`. Its state is an `Extended`.

    Override `init_own`, and any of `limits`, `select`, `update` and `conclude`. The last three
    should call `super()`, which runs the base method's.
    """

    def __init__(self, base: Method) -> None:
        self.base, self.attack = base, base.attack

    def init_own(self, key: Array) -> State:
        """Your part of the state at the stage's start."""
        return None

    def init(self, key: Array) -> Extended:
        return Extended(self.base.init(key), self.init_own(jax.random.fold_in(key, 1)))

    def select(self, state: Extended, key: Array, progress: Array) -> Extended:
        return state._replace(base=self.base.select(state.base, key, progress))

    def update(
        self, state: Extended, windows: Windows, key: Array, clock: Clock
    ) -> tuple[Extended, Metrics]:
        base, metrics = self.base.update(state.base, windows, key, clock)
        return state._replace(base=base), metrics

    def conclude(
        self, state: Extended, team: Params, key: Array, progress: Array
    ) -> tuple[Extended, Metrics]:
        base, metrics = self.base.conclude(state.base, team, key, progress)
        return state._replace(base=base), metrics

    def start_games(self, state: Extended, turn: Turn, key: Array) -> State:
        return self.base.start_games(state.base, self._limited(state, turn), key)

    def play_turn(self, state: Extended, games: State, turn: Turn, key: Array) -> tuple[State, Any]:
        return self.base.play_turn(state.base, games, self._limited(state, turn), key)

    def attackers(self, state: Extended, clock: Clock) -> Params:
        return self.base.attackers(state.base, clock)

    def saved_attackers(self, state: Extended) -> AttackerSet | None:
        return self.base.saved_attackers(state.base)

    def tested_attackers(self, state: Extended) -> AttackerSet | None:
        return self.base.tested_attackers(state.base)

    @property
    def size(self) -> int:
        return self.base.size

    @property
    def test_attack(self) -> Attack:
        return self.base.test_attack

    @property
    def regularizer(self) -> Regularizer | None:
        return self.base.regularizer

    @property
    def shares_attacker_turns(self) -> bool:
        return self.base.shares_attacker_turns

    @property
    def uses_return_scale(self) -> bool:
        return self.base.uses_return_scale

    @property
    def tests_earlier_team(self) -> bool:
        return self.base.tests_earlier_team

    @property
    def kinds(self) -> list[Kind]:
        return self.base.kinds


class Mixture(Method):
    """Methods that each have some of the games. Its state, games and windows are tuples.

    A switch on the attack of each game would run them all, since the games are under vmap.
    `envs` are their shares. Log points test one method's attack, and its attackers alone are saved:
    the first that saves any, or else the first.
    """

    def __init__(self, methods: Sequence[Method], envs: Sequence[int]) -> None:
        saves = [type(one).saved_attackers is not Method.saved_attackers for one in methods]
        self.methods, self.envs, self._lead = methods, envs, saves.index(max(saves))
        self.attack = methods[self._lead].attack

    def init(self, key: Array) -> State:
        return tuple(one.init(key) for one, key in self._each(self._keys(key)))

    def select(self, state: State, key: Array, progress: Array) -> State:
        return tuple(one.select(*own, progress) for one, *own in self._each(state, self._keys(key)))

    def start_games(self, state: State, turn: Turn, key: Array) -> State:
        parts = self._each(state, self._turns(state, turn), self._keys(key))
        return tuple(one.start_games(*own) for one, *own in parts)

    def play_turn(self, state: State, games: State, turn: Turn, key: Array) -> tuple[State, Any]:
        parts = self._each(state, games, self._turns(state, turn), self._keys(key))
        games, windows = zip(*(one.play_turn(*own) for one, *own in parts), strict=True)
        return games, windows

    def update(self, state: State, windows: Any, key: Array, clock: Clock) -> tuple[State, Metrics]:
        parts = self._each(state, windows, self._keys(key))
        return _gathered([one.update(*own, clock) for one, *own in parts])

    def conclude(
        self, state: State, team: Params, key: Array, progress: Array
    ) -> tuple[State, Metrics]:
        parts = self._each(state, self._keys(key))
        return _gathered([one.conclude(own, team, key, progress) for one, own, key in parts])

    def saved_attackers(self, state: State) -> AttackerSet | None:
        return self.methods[self._lead].saved_attackers(state[self._lead])

    def tested_attackers(self, state: State) -> AttackerSet | None:
        return self.methods[self._lead].tested_attackers(state[self._lead])

    def attackers(self, state: State, clock: Clock) -> Params:
        return None  # Each method puts in its own.

    @property
    def test_attack(self) -> Attack:
        return self.methods[self._lead].test_attack

    @property
    def regularizer(self) -> Regularizer | None:
        terms = [one.regularizer for one in self.methods if one.regularizer is not None]
        if terms[1:]:
            raise InputError("only one method of a Mixture may have a regularizer")
        return terms[0] if terms else None

    @property
    def shares_attacker_turns(self) -> bool:
        return all(one.shares_attacker_turns for one in self.methods)

    @property
    def uses_return_scale(self) -> bool:
        return any(one.uses_return_scale for one in self.methods)

    @property
    def kinds(self) -> list[Kind]:
        return sorted({kind for one in self.methods for kind in one.kinds})

    def _each(self, *columns: Any) -> Iterator[Any]:
        return zip(self.methods, *columns, strict=True)

    def _keys(self, key: Array) -> Array:
        return jax.random.split(key, len(self.methods))

    def _turns(self, state: State, turn: Turn) -> list[Turn]:
        return [self._limited(state, turn)._replace(envs=envs) for envs in self.envs]


def _gathered(results: list[tuple[State, Metrics]]) -> tuple[State, Metrics]:
    """The states, and the sum of each metric."""
    states, logs = zip(*results, strict=True)
    names = {name for log in logs for name in log}
    return states, {name: sum(log.get(name, 0) for log in logs) for name in names}
