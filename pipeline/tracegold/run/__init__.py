"""Carrying out a run. `run`, `--resume`, `grade` and `nightly` differ only in which run they pick up."""
