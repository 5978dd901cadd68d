"""The default search's models: weighted sums of small trees, with fitted constants."""
