"""Locality sensitive discriminant analysis (Cai, He, Zhou, Han and Bao 2007)."""

from dataclasses import dataclass

import numpy as np

from subspan.base.parameters import NONE, extend_constraints
from subspan.core.forms import TOTAL, QuadraticForm, degrees, diagonal, laplacian
from subspan.core.graphs import directed, undirected, without
from subspan.core.span import Span
from subspan.methods.base.fit_steps import FormPair
from subspan.methods.ratio import GraphRatio

MIN_EIGENVALUE = 0.01  # above 0, so that more than n_classes - 1 components exist


@dataclass(repr=False, eq=False, kw_only=True)
class LSDA(GraphRatio):
    """Locality sensitive discriminant analysis, on one neighbor graph that is split by label.

    It solves (b S(Wb) + (1 - b) X'WwX) v = lambda (X'DX + delta I) v. Each sample is joined to its
    neighbors and to itself. Ww holds the within-class edges, D their degrees, and Wb the
    between-class edges. S(Wb) is the sum of (x_i - x_j)(x_i - x_j)' over those.

    Parameters:
        n_neighbors: Number of neighbors of any class. None joins all pairs, as Cai's code does.
        balance: The weight b of the between-class scatter.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import LSDA
        >>> X, y = load_wine(return_X_y=True)
        >>> LSDA(2, n_neighbors=10).fit_transform(X, y).shape
        (178, 2)
    """

    n_neighbors: int | None = None
    balance: float = 0.1

    _constraints = extend_constraints(n_neighbors=NONE)

    def forms(self, span: Span) -> FormPair:
        """Return the forms b L(Wb) + (1 - b) Ww and D, for the neighbor graph split by label."""
        if self.n_neighbors is None:
            return self._build_all_pairs_forms(span)
        neighbors = span.nearest(self.n_neighbors)
        same_class = span.labels[neighbors.rows] == span.labels[:, None]
        within = undirected(directed(without(neighbors, ~same_class)))
        between = undirected(directed(without(neighbors, same_class)))
        adjacency = TOTAL + QuadraticForm(adjacency=2 * within)  # Ww, with its self-loops
        numerator = self.balance * laplacian(between) + (1 - self.balance) * adjacency
        return numerator, diagonal(1 + degrees(within))

    def _build_all_pairs_forms(self, span: Span) -> FormPair:
        """Build both forms for the complete graph, without materializing its edges.

        Wb = 11' - Ww, and centered samples satisfy X'1 = 0, so S(Wb) = X'(nI - D + Ww)X.
        """
        sizes = span.counts[span.labels]
        weights = self.balance * (len(sizes) - sizes)
        if self.scaling == "auto":
            # All eigenvalues have this floor, which is independent of the classes. Subtracting it
            # keeps the eigenvectors, and lets "balanced" scaling downweight the weak ones.
            weights = weights - (np.min(weights / sizes) - MIN_EIGENVALUE) * sizes
        adjacency = QuadraticForm(class_weights=np.ones(span.n_classes))  # Ww
        return diagonal(weights) + adjacency, diagonal(sizes)
