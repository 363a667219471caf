"""A simulator of SMAC. It has SMAC's interface, but it is not StarCraft II."""

from jromance_envs.smac_sim.env import SmacSim, custom_map, named_map
from jromance_envs.smac_sim.maps import MAPS, Map
from jromance_envs.smac_sim.units import UNITS, Unit, Weapon

__all__ = ["MAPS", "UNITS", "Map", "SmacSim", "Unit", "Weapon", "custom_map", "named_map"]
