"""The default search: sums of small trees with fitted constants, and a front of error and size."""
