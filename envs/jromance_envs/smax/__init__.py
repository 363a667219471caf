"""JaxMARL's SMAX against its scripted enemy."""

from jromance_envs.smax.env import Smax
from jromance_envs.smax.maps import MAPS

__all__ = ["MAPS", "Smax"]
