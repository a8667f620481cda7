"""Ranks stored traces by how much they deserve to become cases."""
