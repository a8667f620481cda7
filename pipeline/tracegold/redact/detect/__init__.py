"""Detectors: each finds one kind of personal value in a text."""
