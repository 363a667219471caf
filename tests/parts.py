"""Parts that break their contracts, each in one way."""

import jax.numpy as jnp

from examples.ambush import Ambush
from examples.reinforce import Reinforce
from examples.saboteur import Saboteur
from jromance.api import Extension, Learner, Mappo, Method, Mixture, Network, Regularizer


class Linear(Network):
    """This one keeps it."""

    def __init__(self, spec):
        self.actions = spec.num_actions

    def init_params(self, key, inputs):
        return jnp.zeros((len(inputs), self.actions))

    def step(self, params, state, inputs):
        return state, inputs @ params


class Narrow(Linear):
    def step(self, params, state, inputs):
        return state, (inputs @ params)[:1]


class Growing(Linear):
    def initial_state(self):
        return {"seen": jnp.zeros(1)}

    def step(self, params, state, inputs):
        return {"seen": inputs}, inputs @ params


class Stepless(Network):
    def init_params(self, key, inputs):
        return jnp.zeros(1)


class Keyless(Regularizer):
    def loss(self, policy, params, batch):
        return 0.0


class Unsummed(Regularizer):
    def loss(self, policy, params, batch, key):
        return batch.outputs(policy, params)


class Idle(Learner):
    pass


class Deaf(Learner):
    def update(self, state, batch, key, clock):
        return state, {}


class Terse(Reinforce):
    def update(self, state, batch, key, clock):
        return state


class Unarmed(Method):
    pass


class Counting(Method):
    attack = Ambush()

    def init(self, key):
        return jnp.int32(0)

    def conclude(self, state, team, key, progress):
        return state + 0.5, {}


class Crowd(Method):
    attack, size = Ambush(), 3


class Shadowing(Method):
    attack, limits = Ambush(), 0.1


class Untested(Method):
    attack = Ambush()

    def attackers(self, state, clock):
        return {"share": clock.progress[None]}


class Short(Mixture):
    def __init__(self, setup):
        super().__init__([setup.build("random"), setup.build("rarl")], [1, 1])


class Gentle(Mixture):
    """This one keeps it."""

    def __init__(self, setup):
        super().__init__([setup.build("random"), setup.build("rarl")], [4, 4])

    def limits(self, state, budget, radius):
        return 1, radius


class Swapping(Extension):
    def __init__(self, setup):
        super().__init__(setup.build("random"))
        self.attack = Ambush()


class Untrimmed(Learner):
    def loss(self, params, batch, key):
        return batch.mean(batch.outputs(self.policy, params))


class Undecorated(Reinforce):
    bonus: float = 0.1


class Boastful(Reinforce):
    def update(self, state, batch, key, clock):
        return state, {"win_rate": 1.0}


class Heir(Mappo):
    """This one keeps it, and so does the next."""


class Clipped(Regularizer):
    def __init__(self, spec: "Unknown", clip: "float | None" = None, K=3, most=jnp.inf):  # noqa: F821, N803
        pass

    def loss(self, policy, params, batch, key):
        return 0.0


class Wordy(Saboteur):
    def loss(self, params, frames, key):
        return frames.outcomes.reward
