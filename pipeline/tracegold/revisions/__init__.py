"""Today's cases on other git revisions: `compare`, `bisect` and `promote --before`."""
