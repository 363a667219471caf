"""The bridge to StarCraft II, through oxwhirl's SMAC."""

from jromance_envs.smac.env import USUAL_MAPS, Smac

__all__ = ["USUAL_MAPS", "Smac"]
