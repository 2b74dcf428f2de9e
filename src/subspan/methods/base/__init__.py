"""The base classes of every method: the fit, and the learned projection."""

from subspan.methods.base.difference import Difference
from subspan.methods.base.projection import LinearMap
from subspan.methods.base.subspace import Subspace

__all__ = ["Difference", "LinearMap", "Subspace"]
