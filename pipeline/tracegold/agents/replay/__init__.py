"""Replay: answering an agent's tool calls from the case's `tool_results`."""
