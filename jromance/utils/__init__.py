"""Errors, paths, random streams, trees, compilation and devices."""
