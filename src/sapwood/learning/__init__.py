"""What makes formulas hold on new data: layers, stopping rules and the bootstrap."""

from sapwood.learning.history import Generation
from sapwood.learning.layers import Layered
from sapwood.learning.stopping import Overfitting, OverfittingSize, SizePlateau

__all__ = ["Generation", "Layered", "Overfitting", "OverfittingSize", "SizePlateau"]
