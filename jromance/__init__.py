"""Robust cooperative multi-agent reinforcement learning in JAX. Start at `jromance.api`."""
