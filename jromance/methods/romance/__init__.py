"""ROMANCE, and the baselines that share its attackers."""
