"""Grading by a judge. `ladder` decides what to ask, and the `Dispatcher` gets each request answered once."""
