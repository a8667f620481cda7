"""Models: their message formats, their clients and their prices."""
