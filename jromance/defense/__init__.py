"""ROMAO's defense module: detect a perturbed observation, and rebuild it."""
