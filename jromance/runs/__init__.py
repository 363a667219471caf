"""Runs: driving stages, and everything that is kept on disk."""
