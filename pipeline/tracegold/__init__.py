"""Regression tests for AI agents, grown from Langfuse traces."""
