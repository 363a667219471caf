"""Run folders, and other projects' file formats."""
