"""What a formula should be before any fit: its units, its constraints, and what it costs."""
