"""Marginal Fisher analysis (Yan et al. 2007); local discriminant embedding (Chen et al. 2005)."""

from dataclasses import dataclass

import numpy as np

from subspan.core.forms import laplacian
from subspan.core.graphs import EdgeWeights, directed, undirected, without
from subspan.core.neighbors import Neighbors
from subspan.core.span import Span
from subspan.methods.base.fit_steps import FormPair
from subspan.methods.ratio import GraphRatio


@dataclass(repr=False, eq=False, kw_only=True)
class MFA(GraphRatio):
    """Marginal Fisher analysis: S(between) v = lambda (S(within) + delta I) v.

    S(G) is the sum of w_ij (x_i - x_j)(x_i - x_j)' over the edges of the graph G.
    Both graphs are undirected nearest-neighbor graphs.

    Parameters:
        n_within: Number of same-class neighbors of each sample.
        n_between: Number of between-class edges of each sample or class; see `pairs`.
        weights: Edge weights: "uniform", "heat", or a function of the distances.
        pairs: "rows" gives each sample `n_between` edges to other classes. "classes", as in the
            paper, gives each class its `n_between` shortest.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import MFA
        >>> X, y = load_wine(return_X_y=True)
        >>> MFA(2, n_within=5, n_between=20).fit_transform(X, y).shape
        (178, 2)
    """

    n_within: int = 4
    n_between: int = 8
    weights: EdgeWeights = "uniform"
    pairs: str = "rows"

    def forms(self, span: Span) -> FormPair:
        """Return the Laplacians of the undirected between-class and within-class k-NN graphs."""
        within, between = span.neighbors(self.n_within, self.n_between)
        if self.pairs == "classes":
            between = _select_shortest_per_class(span, between, self.n_between)
        between_graph = undirected(directed(between, self.weights))
        return laplacian(between_graph), laplacian(undirected(directed(within, self.weights)))


@dataclass(repr=False, eq=False, kw_only=True)
class LDE(MFA):
    """Local discriminant embedding: MFA with the heat-kernel edge weights exp(-d_ij^2 / t).

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import LDE
        >>> X, y = load_wine(return_X_y=True)
        >>> LDE(2).fit_transform(X, y).shape
        (178, 2)
    """

    weights: EdgeWeights = "heat"


def _select_shortest_per_class(span: Span, neighbors: Neighbors, n_edges: int) -> Neighbors:
    """Keep only the `n_edges` shortest edges that start in each class."""
    k = neighbors.rows.shape[1]
    # Rounded to float32, so that mathematically equal distances tie.
    distances = (neighbors.distances.ravel() / span.total_trace).astype(np.float32)
    labels = np.repeat(span.labels, k)
    order = np.lexsort((np.repeat(np.argsort(span.canonical_order), k), distances, labels))
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return without(neighbors, ranks.reshape(-1, k) >= n_edges)
