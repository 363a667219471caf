"""League training: one team against attackers that keep finding its present weaknesses."""
