"""Locality preserving projections; on faces, Laplacianfaces (He et al. 2005)."""

from dataclasses import dataclass

from subspan.core.forms import degrees, diagonal, laplacian
from subspan.core.graphs import EdgeWeights, directed, get_max_within_neighbors, undirected
from subspan.core.span import Span
from subspan.methods.base.fit_steps import FormPair
from subspan.methods.ratio import Preserving


@dataclass(repr=False, eq=False, kw_only=True)
class LPP(Preserving):
    """Locality preserving projections: X'DX v = lambda (S(G) + delta I) v.

    S(G) is the sum of w_ij (x_i - x_j)(x_i - x_j)' over the edges of the graph G.
    G joins the samples of each class, and the diagonal matrix D holds its degrees.

    Parameters:
        weights: Edge weights: "heat", "uniform", or a function of the distances.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import LPP
        >>> X, y = load_wine(return_X_y=True)
        >>> LPP(2).fit_transform(X, y).shape
        (178, 2)
        >>> LPP(2, supervised=False).fit_transform(X).shape
        (178, 2)
    """

    weights: EdgeWeights = "heat"

    def forms(self, span: Span) -> FormPair:
        """Return the degree matrix and the Laplacian of the undirected neighbor graph."""
        neighbors = self._find_neighbors(span, get_max_within_neighbors(span))
        graph = undirected(directed(neighbors, self.weights))
        return diagonal(degrees(graph)), laplacian(graph)
