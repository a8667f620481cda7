"""The Langfuse client: requests, its two read APIs, their rows, filters and browser links."""
