"""Builders, which turn region signals into networks, and their solvers."""
