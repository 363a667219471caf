"""What an attacker does inside an episode."""
