"""Every setting: its meaning, its limits, its defaults, and how users' values are read."""
