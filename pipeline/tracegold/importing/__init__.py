"""Cases from other formats: read the rows, convert each, redact it, and add all or none."""
