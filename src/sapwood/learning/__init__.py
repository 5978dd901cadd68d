"""What makes formulas hold on new data: layers, stopping rules and the bootstrap."""

from sapwood.learning.constraints import Constraints
from sapwood.learning.history import Generation
from sapwood.learning.layers import Layered
from sapwood.learning.stopping import Overfitting, OverfittingSize, SizePlateau
from sapwood.learning.units import Units

__all__ = [
    "Constraints",
    "Generation",
    "Layered",
    "Overfitting",
    "OverfittingSize",
    "SizePlateau",
    "Units",
]
