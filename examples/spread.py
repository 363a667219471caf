"""A JaxMARL environment: `jromance train --env examples.spread:Spread`."""

from jromance_envs import FromJaxMarl


class Spread(FromJaxMarl):
    def __init__(self, agents: int = 3):
        sizes = {"num_agents": agents, "num_landmarks": agents}
        super().__init__("MPE_simple_spread_v3", max_steps=25, return_scale=25.0, **sizes)
