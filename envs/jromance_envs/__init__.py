"""Cooperative multi-agent environments in JAX, behind one contract."""

from jromance_envs.catalog import make
from jromance_envs.checker import check_env
from jromance_envs.contract import Env, EnvError, EnvSpec, HostedEnv, Sketch, TimeStep, running
from jromance_envs.from_jaxmarl import FromJaxMarl

__all__ = [
    "Env",
    "EnvError",
    "EnvSpec",
    "FromJaxMarl",
    "HostedEnv",
    "Sketch",
    "TimeStep",
    "check_env",
    "make",
    "running",
]
