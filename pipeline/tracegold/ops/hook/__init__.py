"""The pre-push hook."""
