"""From a trace to a proven case: clean it, ask the agent, draft the checks, prove them, append."""
