"""The paid rungs of the ladder. `ladder` decides what to ask, and the `Dispatcher` gets each request answered once."""
