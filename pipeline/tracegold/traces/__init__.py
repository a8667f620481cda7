"""Traces: fetched from Langfuse, kept in private, read and ranked."""
