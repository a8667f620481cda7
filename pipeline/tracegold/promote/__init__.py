"""Turns a trace into a proven case. Start at `pipeline.py`: redact, ask, draft, prove, append."""
