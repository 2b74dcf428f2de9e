"""Principal component analysis."""

from dataclasses import dataclass, field
from typing import ClassVar

from subspan.base.parameters import OPEN_UNIT_INTERVAL, extend_constraints
from subspan.base.schema import NotRequired, Tensor
from subspan.core.solvers.orthonormal import solve_pca
from subspan.core.span import Span
from subspan.methods.base import Subspace
from subspan.methods.base.fit_steps import OutlierResult, SolverResult


@dataclass(repr=False, eq=False)
class PCA(Subspace):
    """Principal component analysis: the leading eigenvectors of X'X; on faces, Eigenfaces.

    y is ignored. `eigenvalues_` are those of the scatter matrix: n_samples - 1 times the variances.

    Parameters:
        n_components: Number of components or, if below 1, the fraction of the variance that they
            must explain. None and "all" keep every component.

    Attributes:
        explained_variance_: The variance along each component, shape (n_components,).
        explained_variance_ratio_: The same, as a fraction of the total variance.

    Examples:
        >>> from sklearn.datasets import load_digits
        >>> from subspan import PCA
        >>> X, y = load_digits(return_X_y=True)
        >>> PCA(0.9).fit(X).n_components_
        21
    """

    n_components: float | str | None = None  # type: ignore[assignment]
    standardize: bool | str = field(default=False, kw_only=True)

    _is_supervised = False
    _constraints = extend_constraints(n_components=OPEN_UNIT_INTERVAL)
    _state_schema: ClassVar = {
        "explained_variance": NotRequired(Tensor("k")),
        "explained_variance_ratio": NotRequired(Tensor("k")),
    }

    def _solve(self, span: Span, outliers: OutlierResult) -> SolverResult:
        """Compute the principal components, and the variance that each explains."""
        eigenpairs = solve_pca(span, self._resolve_n_components(span, span.rank))
        attributes = {
            "explained_variance_": eigenpairs.eigenvalues / (len(span.labels) - 1),
            "explained_variance_ratio_": eigenpairs.eigenvalues / span.root.total_trace,
        }
        return SolverResult(eigenpairs, attributes)
