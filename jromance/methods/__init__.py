"""Across episodes: which attackers the team meets, and how both sides improve."""
