"""Neighborhood preserving embedding (He, Cai, Yan and Zhang 2005)."""

from dataclasses import dataclass

from subspan.core.forms import TOTAL, QuadraticForm
from subspan.core.graphs import compute_lle_residuals, get_lle_neighbor_count
from subspan.core.span import Span
from subspan.methods.base.fit_steps import FormPair
from subspan.methods.ratio import Preserving


@dataclass(repr=False, eq=False, kw_only=True)
class NPE(Preserving):
    """Neighborhood preserving embedding: X'X v = lambda (X'(I - W)'(I - W)X + delta I) v.

    W reconstructs each sample from its neighbors, as in locally linear embedding. By default these
    are all the other samples of its class, up to 30 or half the rank.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import NPE
        >>> X, y = load_wine(return_X_y=True)
        >>> NPE(2, n_within=5).fit_transform(X, y).shape
        (178, 2)
    """

    def forms(self, span: Span) -> FormPair:
        """Return the forms of the total scatter and of the LLE reconstruction residuals."""
        neighbors = self._find_neighbors(span, get_lle_neighbor_count(span))
        return TOTAL, QuadraticForm(residuals=compute_lle_residuals(span, neighbors))
