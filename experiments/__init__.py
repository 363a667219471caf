"""Both papers' tables and figures, as data over the library. See docs/experiments.md."""
