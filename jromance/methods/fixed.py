"""Training against given attacks: plain ones, saved attackers, and attacks that learn."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.attacks.base import NO_ATTACK, Attack
from jromance.attacks.catalog import FIXED_ATTACKS
from jromance.attacks.learned import feature_size
from jromance.attacks.learning import LearningAttack
from jromance.attacks.noise import SparseNoise
from jromance.learners.base import Clock
from jromance.learners.optimizer import Optimizer, TrainState
from jromance.methods.base import AttackerSet, Method, MethodSetup
from jromance.methods.composition import Mixture
from jromance.rollout import Windows
from jromance.utils.errors import InputError
from jromance.utils.types import Metrics, Params

MOST_AT_ONCE = 8


@dataclass(frozen=True)
class Fixed(Method):
    """Training against an attack that has no params."""

    attack: Attack


@dataclass(frozen=True)
class SavedAttackers(Method):
    """Each generation draws `count` of the attackers. The state is their numbers."""

    attack: Attack
    saved: AttackerSet
    count: int

    @property
    def size(self) -> int:
        return self.count

    def init(self, key: Array) -> Array:
        return jax.random.choice(key, np.flatnonzero(self.saved.present), (self.count,))

    def select(self, state: Array, key: Array, progress: Array) -> Array:
        return self.init(key)

    def attackers(self, state: Array, clock: Clock) -> Params:
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[state], self.saved.params)

    def tested_attackers(self, state: Array) -> AttackerSet:
        return jax.tree.map(jnp.asarray, self.saved)


@dataclass(frozen=True)
class Learning(Method):
    """One attacker that lowers its own loss in the attackers' turns."""

    attack: LearningAttack
    feature_size: int
    optimizer = Optimizer("adam", max_grad_norm=10.0)

    def init(self, key: Array) -> TrainState:
        return self.optimizer.init(self.attack.init_params(key, self.feature_size))

    def attackers(self, state: TrainState, clock: Clock | None = None) -> Params:
        return jax.tree.map(lambda leaf: leaf[None], state.params)

    def update(
        self, state: TrainState, windows: Windows, key: Array, clock: Clock
    ) -> tuple[TrainState, Metrics]:
        def step() -> tuple[TrainState, Array]:
            frames = jax.tree.map(lambda leaf: leaf[:, 0], windows.frames)
            loss, grads = jax.value_and_grad(self.attack.loss)(state.params, frames, key)
            return self.optimizer.step(state, grads, self.attack.learning_rate), jnp.float32(loss)

        state, loss = jax.lax.cond(clock.is_attackers, step, lambda: (state, jnp.float32(0)))
        return state, {"attacker_loss": loss}

    def saved_attackers(self, state: TrainState) -> AttackerSet:
        return AttackerSet(self.attackers(state), jnp.ones(1, bool))


def vanilla(setup: MethodSetup) -> Method:
    """No attack."""
    return Fixed(NO_ATTACK)


def random(setup: MethodSetup) -> Method:
    """ROMANCE's baseline of random victims."""
    return Fixed(FIXED_ATTACKS["random"])


def random_obs(setup: MethodSetup) -> Method:
    """ROMAO's baseline of random noise."""
    return Fixed(FIXED_ATTACKS["obs-mode2"])


def random_sparse(setup: MethodSetup) -> Method:
    """A control for ROMAO: its attacker's random moves, with nothing learned."""
    return Fixed(SparseNoise(setup.settings.obs_attacker.redraw_chance))


def fixed(setup: MethodSetup) -> Method:
    """The attacks of `--attack`, which share the games as equally as they can."""
    if not setup.attacks:
        raise InputError("method fixed needs the attack to train against: give --attack")
    shares = list(map(len, np.array_split(range(setup.stage.envs), len(setup.attacks))))

    def against(attack: Attack, saved: AttackerSet | None, envs: int) -> Method:
        if saved is not None:
            return SavedAttackers(attack, saved, math.gcd(envs, MOST_AT_ONCE))
        if isinstance(attack, LearningAttack):
            return Learning(attack, feature_size(setup.env))
        return Fixed(attack)

    methods = [against(*one, envs) for one, envs in zip(setup.attacks, shares, strict=True)]
    return Mixture(methods, shares) if methods[1:] else methods[0]
