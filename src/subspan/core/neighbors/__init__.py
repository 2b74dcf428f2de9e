"""Nearest-neighbor search within classes and between classes."""

from subspan.core.neighbors.lists import Neighbors, NeighborsPair

__all__ = ["Neighbors", "NeighborsPair"]
