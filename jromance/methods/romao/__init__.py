"""ROMAO's attacker on observations, and its pool."""
