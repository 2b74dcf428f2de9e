"""Neighborhood minmax projections (Nie, Xiang and Zhang 2007)."""

from dataclasses import dataclass

from subspan.core.forms import laplacian
from subspan.core.graphs import directed, mutual
from subspan.core.span import Span
from subspan.methods.base.fit_steps import FormPair
from subspan.methods.ratio import GraphRatio


@dataclass(repr=False, eq=False, kw_only=True)
class NMMP(GraphRatio):
    """Neighborhood minmax projections: maximize tr(V' S(between) V) / tr(V' S(within) V).

    S(G) is the sum of w_ij (x_i - x_j)(x_i - x_j)' over the edges of the graph G.
    Both graphs join mutual nearest neighbors only.

    Parameters:
        n_within: Number of same-class neighbors of each sample, before keeping the mutual ones.
        n_between: Number of other-class neighbors of each sample, likewise.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import NMMP
        >>> X, y = load_wine(return_X_y=True)
        >>> model = NMMP(2).fit(X, y)
        >>> model.solver_, model.transform(X).shape
        ('trace_ratio', (178, 2))
    """

    n_within: int = 4
    n_between: int = 8
    solver: str = "trace_ratio"

    def forms(self, span: Span) -> FormPair:
        """Return the Laplacians of the between-class and within-class mutual k-NN graphs."""
        within, between = span.neighbors(self.n_within, self.n_between)
        return laplacian(mutual(directed(between))), laplacian(mutual(directed(within)))
