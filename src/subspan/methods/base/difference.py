"""The base class of methods that maximize a difference of two scatter matrices."""

from abc import abstractmethod
from dataclasses import dataclass

from subspan.core.solvers.eigenpairs import Eigenpairs, compute_top_eigenpairs
from subspan.core.span import Span
from subspan.methods.base.fit_steps import FormPair, OutlierResult, SolverResult
from subspan.methods.base.subspace import UsesNeighbors


@dataclass(repr=False, eq=False, kw_only=True)
class Difference(UsesNeighbors):
    """The difference criterion: the leading eigenvectors of S_between - S_within.

    A subclass's `forms` defines the two scatter matrices. The components are orthonormal in the
    weighted feature space, and there is no ridge to select. By default, those with a positive
    eigenvalue are kept, and at least n_classes - 1.
    """

    @abstractmethod
    def forms(self, span: Span) -> FormPair:
        """Return the between-class and within-class forms L, whose scatter matrices are X'LX.

        This may be called more than once, and must have no side effects.
        """

    def _solve(self, span: Span, outliers: OutlierResult) -> SolverResult:
        """Solve the difference criterion, and select the requested or default components."""
        n_components = self._resolve_n_components(span, span.rank)
        eigenpairs = self._solve_difference(self._subsample_span(span), n_components)
        default = max(len(eigenpairs.select_positive().eigenvalues), span.n_classes - 1)
        return SolverResult(eigenpairs.select_leading(self._resolve_n_components(span, default)))

    def _solve_difference(self, span: Span, n_components: int) -> Eigenpairs:
        """Compute the `n_components` leading eigenpairs of S_between - S_within."""
        between, within = self.forms(span)
        return compute_top_eigenpairs(span.compute_scatter(between - within), n_components)
