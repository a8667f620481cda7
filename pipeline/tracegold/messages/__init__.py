"""The one reader of message shapes, for recorded traces and live replies alike."""

from tracegold.messages.reply import read_reply, read_tool_calls

__all__ = ["read_reply", "read_tool_calls"]
