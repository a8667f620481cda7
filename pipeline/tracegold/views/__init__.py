"""Everything that is printed. Views take records and run no query."""
