"""Classic GP's trees, held as one graph of immutable nodes that the whole population shares."""
