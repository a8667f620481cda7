"""The golden set: what a case is, how it is read and written, and its free checks."""

SMALLEST_USEFUL_SET = 20
