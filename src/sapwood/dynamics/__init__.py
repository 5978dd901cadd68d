"""Differential equations from measured trajectories."""
