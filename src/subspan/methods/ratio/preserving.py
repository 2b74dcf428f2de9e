"""The base class of neighborhood-preserving methods, supervised or unsupervised."""

from dataclasses import dataclass

from subspan.base.parameters import NONE, extend_constraints
from subspan.core.neighbors import Neighbors
from subspan.core.span import Span
from subspan.methods.ratio.ratio import GraphRatio

UNSUPERVISED_N_NEIGHBORS = 5


@dataclass(repr=False, eq=False, kw_only=True)
class Preserving(GraphRatio):
    """The base class of NPE and LPP, which preserve each sample's neighborhood.

    Parameters:
        supervised: Whether neighbors are restricted to the sample's class. False ignores y.
        n_within: Number of neighbors of each sample. None uses its class, or 5 if unsupervised.
    """

    supervised: bool = True
    n_within: int | None = None

    _constraints = extend_constraints(n_within=NONE)

    @property
    def _is_supervised(self) -> bool:
        """Whether `fit` uses y, as the `supervised` parameter selects."""
        return self.supervised

    def _find_neighbors(self, span: Span, supervised_default: int) -> Neighbors:
        """Find each sample's `n_within` nearest neighbors, within its class if supervised."""
        if self.supervised:
            return span.neighbors(self.n_within or supervised_default, 0)[0]
        return span.nearest(self.n_within or UNSUPERVISED_N_NEIGHBORS)
