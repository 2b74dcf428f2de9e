"""The nonparametric margin maximum criterion (Qiu and Wu 2005)."""

from dataclasses import dataclass

import numpy as np

from subspan.core.arrays import matmul
from subspan.core.forms import laplacian
from subspan.core.graphs import compute_norm_fractions, directed
from subspan.core.solvers import Eigenpairs
from subspan.core.span import Span, reduce_span
from subspan.methods.base import Difference
from subspan.methods.base.fit_steps import FormPair, OutlierResult, SolverResult


@dataclass(repr=False, eq=False, kw_only=True)
class NMMC(Difference):
    """The nonparametric margin maximum criterion, on each sample's two extreme neighbors.

    The components are the leading eigenvectors of the sum of w_i (g_i g_i' - f_i f_i'). g_i is the
    offset from x_i to its nearest sample of another class, and f_i that to the furthest sample of
    its class. The weights are w_i = |f_i|^p / (|f_i|^p + |g_i|^p).

    Parameters:
        power: The exponent p in the weights.
        n_steps: Number of equal steps in which to reduce the dimension. The neighbors are
            recomputed after each.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import NMMC
        >>> X, y = load_wine(return_X_y=True)
        >>> NMMC(2, n_steps=3).fit_transform(X, y).shape
        (178, 2)
    """

    power: float = 2
    n_steps: int = 1

    def forms(self, span: Span) -> FormPair:
        """Return the Laplacians of the nearest other-class and furthest same-class edges."""
        f, g = span.neighbors(1, 0, furthest=True)[0], span.neighbors(0, 1)[1]
        f_norms = np.where(f.found, f.distances, 0).sum(axis=1)
        weights = compute_norm_fractions(span, f_norms, g.distances[:, 0], self.power)[:, None]
        within = directed(f, np.broadcast_to(weights, f.rows.shape))
        return laplacian(directed(g, weights)), laplacian(within)

    @property
    def nested(self) -> bool:
        """Whether fewer components are a prefix of more, which holds only for `n_steps` = 1."""
        return self.n_steps == 1

    def _solve(self, span: Span, outliers: OutlierResult) -> SolverResult:
        """Reduce the dimension in `n_steps` steps, solving the difference criterion in each."""
        one_step = super()._solve(span, outliers)
        if self.n_steps == 1:
            return one_step
        span, n_components = self._subsample_span(span), len(one_step.eigenpairs.eigenvalues)
        dimensions = np.linspace(span.rank, n_components, self.n_steps + 1).round().astype(int)
        values, vectors = self._solve_difference(span, dimensions[1])
        for dimension in dimensions[2:]:
            reduced = reduce_span(span, vectors)
            values, step = self._solve_difference(reduced, dimension)
            vectors = matmul(vectors, reduced.to_scaled_features(step).T)
        return SolverResult(Eigenpairs(values, vectors))
