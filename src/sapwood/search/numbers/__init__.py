"""The default search for a numeric target."""
