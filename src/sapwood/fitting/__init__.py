"""Fitting constants in float64, making them plain, and putting intervals on them."""
