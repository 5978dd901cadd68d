"""`SymbolicODE`: differential equations from measured trajectories."""

from sapwood.estimators.searching import SearchEstimator


class SymbolicODE(SearchEstimator):
    """Finds the differential equations that measured trajectories follow."""
