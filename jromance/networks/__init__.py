"""The team's networks, and the policy interface."""
