"""The bridge to StarCraft II, through oxwhirl's SMAC."""

from jromance_envs.smac.env import Smac

__all__ = ["Smac"]
