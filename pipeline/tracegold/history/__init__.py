"""The history database: runs as they happen, and what can be learnt from them afterwards."""
