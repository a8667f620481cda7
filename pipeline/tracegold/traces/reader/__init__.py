"""Reads the observations of any framework into a `Trace`, without configuration."""
