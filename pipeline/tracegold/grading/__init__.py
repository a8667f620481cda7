"""The paid rungs of the ladder. `ladder` decides what to ask, and the `Desk` gets each request answered once."""
