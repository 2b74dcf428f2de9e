"""The base classes of methods that maximize a ratio of two scatter matrices."""

from subspan.methods.ratio.null_space import NullSpace
from subspan.methods.ratio.preserving import Preserving
from subspan.methods.ratio.ratio import GraphRatio, Ratio

__all__ = ["GraphRatio", "NullSpace", "Preserving", "Ratio"]
