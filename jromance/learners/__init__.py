"""The team: its policy, its networks and how they learn."""
