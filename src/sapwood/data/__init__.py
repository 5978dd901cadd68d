"""A table as the searches take it: its schema, its rows and weights, and ways to split them."""

from sapwood.data.data import Data
from sapwood.data.schema import Schema

__all__ = ["Data", "Schema"]
