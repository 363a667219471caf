"""From a plan to a finished run: compiled stages, their loop and its callbacks."""
