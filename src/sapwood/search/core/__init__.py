"""What the default search does alike for numbers and for classes."""
