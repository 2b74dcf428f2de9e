"""Neighborhood discriminant projection (You, Zheng, Du and Wu 2006)."""

from dataclasses import dataclass

from subspan.base.parameters import NONE, extend_constraints
from subspan.core.forms import QuadraticForm, laplacian
from subspan.core.graphs import (
    EdgeWeights,
    compute_lle_residuals,
    directed,
    get_lle_neighbor_count,
    undirected,
)
from subspan.core.span import Span
from subspan.methods.base.subspace import UsesNeighbors
from subspan.methods.ratio import NullSpace


@dataclass(repr=False, eq=False, kw_only=True)
class NDP(UsesNeighbors, NullSpace):
    """Neighborhood discriminant projection: maximize tr(V' S_BN V) in the null space of S_WN.

    This is the paper's eq. 6. S_BN is the scatter of the edges between neighbors of different
    classes, and S_WN that of the residuals from reconstructing each sample from its class. Each
    class's training samples project to one point, its common vector (Theorem 1). Without a null
    space, the ratio of the two is maximized (eq. 5).

    Parameters:
        n_within: Number of same-class neighbors that reconstruct each sample. None uses all, up
            to 30 or half the rank.
        n_between: Number of other-class neighbors of each sample. The paper gives no value.
        weights: Between-class edge weights: "heat" (eq. 3, with t the mean squared edge length),
            "uniform", or a function of the distances.

    Examples:
        >>> from sklearn.datasets import load_digits
        >>> from subspan import NDP
        >>> X, y = load_digits(return_X_y=True)
        >>> model = NDP().fit(X[:30], y[:30])  # fewer samples than features
        >>> model.solver_, model.common_vectors_.shape
        ('null_space', (10, 9))
    """

    n_within: int | None = None
    n_between: int = 8
    weights: EdgeWeights = "heat"

    _constraints = extend_constraints(n_within=NONE)

    def push(self, span: Span) -> QuadraticForm:
        """Return the between-class form: S_BN = X'(D' - W')X (eq. 4), with the weights of eq. 3."""
        neighbors = span.neighbors(0, self.n_between)[1]
        return laplacian(undirected(directed(neighbors, self.weights)))

    def pull(self, span: Span) -> QuadraticForm:
        """Return the within-class form: S_WN = X'(I - W)'(I - W)X (eq. 2), with W from eq. 1."""
        neighbors = span.neighbors(self.n_within or get_lle_neighbor_count(span), 0)[0]
        return QuadraticForm(residuals=compute_lle_residuals(span, neighbors))
