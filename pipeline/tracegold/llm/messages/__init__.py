"""The one reader of message shapes, for recorded traces and live replies alike."""

from tracegold.llm.messages.turn import read_reply, read_tool_calls

__all__ = ["read_reply", "read_tool_calls"]
