"""Discriminative locality alignment (Zhang, Tao, Li and Yang 2009)."""

from dataclasses import dataclass

from subspan.core.forms import laplacian
from subspan.core.graphs import EdgeWeights, directed
from subspan.core.span import Span
from subspan.methods.base import Difference
from subspan.methods.base.fit_steps import FormPair


@dataclass(repr=False, eq=False, kw_only=True)
class DLA(Difference):
    """Discriminative locality alignment: the leading eigenvectors of b S(between) - S(within).

    S(G) is the sum of w_ij (x_i - x_j)(x_i - x_j)' over the edges of the graph G.
    The two graphs are the directed nearest-neighbor graphs of LMTS.

    Parameters:
        n_within: Number of same-class neighbors of each sample.
        n_between: Number of other-class neighbors of each sample.
        weights: Edge weights: "uniform", "heat", or a function of the distances.
        balance: The weight b of the between-class scatter.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import DLA
        >>> X, y = load_wine(return_X_y=True)
        >>> DLA(2, balance=0.8).fit_transform(X, y).shape
        (178, 2)
    """

    n_within: int = 4
    n_between: int = 8
    weights: EdgeWeights = "uniform"
    balance: float = 0.5

    def forms(self, span: Span) -> FormPair:
        """Return the between-class k-NN Laplacian times `balance`, and the within-class one."""
        neighbors = span.neighbors(self.n_within, self.n_between)
        within, between = (laplacian(directed(lists, self.weights)) for lists in neighbors)
        return self.balance * between, within
