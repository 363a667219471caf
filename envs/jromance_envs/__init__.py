"""Cooperative multi-agent environments in JAX, behind one contract."""

from jromance_envs.catalog import make
from jromance_envs.checker import check_env
from jromance_envs.contract import Env, EnvError, EnvSpec, HostedEnv, TimeStep, running

__all__ = ["Env", "EnvError", "EnvSpec", "HostedEnv", "TimeStep", "check_env", "make", "running"]
