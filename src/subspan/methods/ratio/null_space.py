"""The base class of methods that solve in the null space of the within-class scatter."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

from subspan.base.parameters import extend_constraints
from subspan.base.schema import Tensor
from subspan.core.arrays import Array, matmul
from subspan.core.forms import QuadraticForm
from subspan.core.labels import build_indicator_matrix
from subspan.core.solvers.orthonormal import solve_in_null_space
from subspan.core.span import Span
from subspan.core.span.weighted import build_weighted_span
from subspan.core.training_set import TrainingSet
from subspan.methods.base.fit_steps import (
    FittedAttributes,
    FormPair,
    OutlierResult,
    SolverResult,
    check_n_components,
)
from subspan.methods.ratio.ratio import Ratio


@dataclass(repr=False, eq=False, kw_only=True)
class NullSpace(Ratio):
    """The leading eigenvectors of S_between in the null space of the within-class scatter.

    This gives n_classes - 1 orthonormal components. A subclass defines S_between in `push`, and
    S_within in `pull`.

    Parameters:
        solver: "auto" uses the null space if it has n_classes - 1 dimensions, with unscaled
            features and no ridge, and otherwise is "eigen", which solves the generalized
            eigenproblem. "trace_ratio" maximizes tr(V' S_between V) / tr(V' S_within V).

    Attributes:
        solver_: "null_space", or the ratio solver that was used.
        common_vectors_: The point that each class's training samples project to, shape
            (n_classes, n_components). Without a null space, their projected mean.
    """

    solver: str = "auto"

    _constraints = extend_constraints(solver="auto")
    _state_schema: ClassVar = {"common_vectors": Tensor("c", "k")}

    @abstractmethod
    def push(self, span: Span) -> QuadraticForm:
        """Return the between-class form, whose scatter is maximized."""

    @abstractmethod
    def pull(self, span: Span) -> QuadraticForm:
        """Return the within-class form, whose scatter is minimized if there is no null space."""

    def forms(self, span: Span) -> FormPair:
        """Return the between-class form from `push`, and the within-class form from `pull`."""
        return self.push(span), self.pull(span)

    def _build_span(self, training: TrainingSet) -> Span:
        """Build the span, skipping automatic feature weights if the null-space solver applies."""
        if self.solver == "auto" and self._weighting == "relevance" and self.kernel is None:
            unscaled = build_weighted_span(training, "rank", self.pca, self._neighbor_search)
            if _has_null_space(unscaled):
                return unscaled
        return super()._build_span(training)

    def _solve(self, span: Span, outliers: OutlierResult) -> SolverResult:
        """Solve in the within-class null space if it is large enough, or else as a ratio."""
        if self.solver != "auto" or not _has_null_space(span):
            return super()._solve(span, outliers)
        scaling = self._resolve_scaling("null_space")
        check_n_components(self, span.n_classes - 1, "the number of classes minus 1")
        span = self._subsample_span(span)
        n_components = self._resolve_n_components(span, span.n_classes - 1)
        eigenpairs = solve_in_null_space(span, self.push(span)).select_leading(n_components)
        attributes = {"solver_": "null_space", "ridge_": 0.0, "delta_": 0.0, "locality_": 1.0}
        return self._build_result(span, eigenpairs, scaling, attributes)

    def _compute_extra_attributes(self, span: Span, components: Array) -> FittedAttributes:
        """Add `common_vectors_`, the projected class means, to the fitted attributes."""
        root, sums = span.root, span.root.moments.class_sums
        if sums is None:
            unweighted = replace(root.matrix, weights=None)
            sums = unweighted.compute_weighted_sums(build_indicator_matrix(root.labels))
        means = matmul(sums, components.T) / root.counts[:, None]
        return super()._compute_extra_attributes(span, components) | {"common_vectors_": means}

    def _needs_features(self, independent: bool) -> bool:
        """Return whether the fit needs the original features, allowing for a null space."""
        # Linearly independent samples have a null space, where standardize="auto" scales nothing.
        if independent and self.solver == self.standardize == "auto" and self.pca is None:
            return self.ridge == "paper"
        return super()._needs_features(independent)


def _has_null_space(span: Span) -> bool:
    """Return whether the within-class scatter has a null space of n_classes - 1 dimensions."""
    return span.within_null_space.shape[1] >= span.n_classes - 1
