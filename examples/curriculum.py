"""A method of one's own: `jromance train --method examples.curriculum:Curriculum`."""

import jax.numpy as jnp

from jromance.api import Extension


class Curriculum(Extension):
    """The budget starts at 1, and rises after each generation in which the team mostly won."""

    def __init__(self, setup, base: str = "romance", threshold: float = 0.6):
        super().__init__(setup.build(base))
        self.most, self.threshold = setup.settings.budget, threshold

    def init_own(self, key):
        return {"budget": jnp.int32(1), "wins": jnp.int32(0), "episodes": jnp.int32(0)}

    def limits(self, state, budget, radius):
        return jnp.minimum(state.own["budget"], budget), radius

    def update(self, state, windows, key, clock):
        state, metrics = super().update(state, windows, key, clock)
        step, own = windows.frames.timestep, state.own
        # A window's first frame was the last of the one before.
        wins, episodes = own["wins"] + step.won[1:].sum(), own["episodes"] + step.done[1:].sum()
        return state._replace(own=own | {"wins": wins, "episodes": episodes}), metrics

    def conclude(self, state, team, key, progress):
        state, metrics = super().conclude(state, team, key, progress)
        has_won = state.own["wins"] > self.threshold * state.own["episodes"]
        budget = jnp.minimum(state.own["budget"] + has_won, self.most)
        own = self.init_own(key) | {"budget": budget}
        return state._replace(own=own), metrics | {"budget": budget}
