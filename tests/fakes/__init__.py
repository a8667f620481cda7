"""Stand-ins for outside services. They speak real HTTP on loopback and refuse what the real ones refuse."""
