"""The ratio criterion, with its ridge selection, outlier removal and component scaling."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from subspan.base.schema import LegacyField, NotRequired, Tensor, make_label_schema
from subspan.core.arrays import Array
from subspan.core.feature_weights import FeatureWeighting
from subspan.core.forms import QuadraticForm, between_classes, compute_mean_degree, within_classes
from subspan.core.solvers import Eigenpairs
from subspan.core.solvers.generalized import GeneralizedEigenproblem, compute_published_delta
from subspan.core.solvers.orthonormal import solve_trace_ratio
from subspan.core.solvers.scaling import UNIT_NORM_SCALINGS, scale_eigenvectors
from subspan.core.span import Span
from subspan.exceptions import InvalidParameterError
from subspan.methods.base.fit_steps import (
    FittedAttributes,
    FormPair,
    OutlierResult,
    SolverResult,
    check_n_components,
)
from subspan.methods.base.subspace import Subspace, UsesNeighbors
from subspan.model_selection.leave_group_out import LeaveGroupOutModel
from subspan.model_selection.ridge_search import (
    CENTROID_ONLY_GRID,
    DEFAULT_RIDGE,
    LOCALITY_GRID,
    RIDGE_GRID,
    RidgeSelection,
    get_reference_count,
    select_ridge_and_locality,
)
from subspan.outliers.gross_outliers import detect_gross_outliers
from subspan.outliers.label_filter import filter_label_noise

# The default number beyond n_classes - 1 under "balanced" scaling. The rest have almost no weight.
EXTRA_COMPONENTS = 50
# Under "balanced", a component has half weight at this fraction of the mean leading eigenvalue. A
# graph's eigenvalues have a noise floor, which LDA's lack.
GRAPH_HALF_SATURATION, LDA_HALF_SATURATION = 0.5, 0.05
MIN_LOCALITY = 0.03  # above 0, so that more than n_classes - 1 components exist
MAX_SAMPLES_PER_DIMENSION = 50  # above this, no group of replicates is large enough to bias Sw


@dataclass(repr=False, eq=False, kw_only=True)
class Ratio(Subspace):
    """The ratio criterion: solve `S_between v = lambda (S_within + delta I) v`.

    A subclass's `forms` defines the two scatter matrices.

    Parameters:
        ridge: A number r sets the regularization delta to r times the mean eigenvalue of S_within.
            "auto" selects r by leave-one-group-out validation. "paper" is the LMTS paper's delta.
        scaling: The scale of each component: "unit" norm; "whiten", as the eigenproblem gives it;
            "weighted", that times the square root of its eigenvalue; "balanced", that times a
            weight which saturates for large eigenvalues; or "orthonormal". "auto" is "balanced",
            or "orthonormal" for the trace ratio.
        solver: "eigen", or "trace_ratio" for the orthonormal V that maximizes
            tr(V' S_between V) / tr(V' S_within V).
        outliers: "auto" excludes mislabeled samples and gross outliers from the fit. None keeps
            all samples.
        precision: "exact" decomposes the scatter matrices in float64. "auto" works in float32 on
            large problems, iterates to the leading components only, and continues in float64 if
            their residual is too large. The papers' settings, `pca` and other solvers are exact.

    Attributes:
        ridge_: The regularization, as a multiple of the mean eigenvalue of S_within.
        delta_: The regularization, as added to the diagonal of S_within.
        locality_: The weight of the method's scatter matrices in their interpolation with LDA's.
            It is 1 except for LMTS.
        scaling_: The scaling that was applied. With the prefix "standardized-" or "kernel-", it
            holds in the weighted or kernel feature space, and not for `components_` itself.
        solver_: The solver that was used.
        precision_: "exact", or the precision in which the solve passed its residual check:
            "float32" or "float64".
        trace_ratio_: The optimal ratio, with solver="trace_ratio".
        outliers_: A boolean for each training sample. Per-sample attributes are not saved to files.
        outlier_scores_: With outliers="auto", a score in [0, 1] for each sample: half the
            probability that its label is wrong, plus 0.5 if it was excluded.
        likelier_labels_: With outliers="auto", each sample's most probable label, as predicted
            from the other samples.
    """

    ridge: float | str = "auto"
    scaling: str = "auto"
    solver: str = "eigen"
    outliers: str | None = None
    precision: str = "auto"

    _half_saturation: ClassVar[float] = GRAPH_HALF_SATURATION
    _min_trace_ratio_components: ClassVar[int] = 1  # the floor on the default n_components
    _state_schema: ClassVar = {
        "ridge": float,
        "delta": float,
        "scaling": str,
        "solver": str,
        "locality": NotRequired(float),
        "precision": NotRequired({"exact", "float32", "float64"}),
        "trace_ratio": NotRequired(float),
        "outliers": LegacyField(Tensor("n", kinds="b")),
        "outlier_scores": LegacyField(Tensor("n")),
        "likelier_labels": LegacyField(make_label_schema("n")),
    }

    @abstractmethod
    def forms(self, span: Span) -> FormPair:
        """Return the between-class and within-class forms L, whose scatter matrices are X'LX.

        This may be called more than once, and must have no side effects.
        """

    def _detect_gross_outliers(self, span: Span) -> Array:
        """Return a mask of the samples far from all others; all False unless outliers="auto"."""
        if self.outliers != "auto":
            return super()._detect_gross_outliers(span)
        if not self._is_supervised:
            raise InvalidParameterError("outliers='auto' needs labels. Use outliers=None.")
        root = span.root
        return detect_gross_outliers(
            root.matrix, root.squared_norms, span.labels, root.moments, span.canonical_order
        )

    def _filter_label_noise(self, span: Span, classes: Array | None) -> OutlierResult:
        """Find and score the mislabeled samples if outliers="auto"; otherwise exclude none."""
        if self.outliers != "auto" or classes is None:
            mask = np.zeros(len(span.labels), bool)
            return OutlierResult(mask, attributes={"outliers_": mask})
        selection = select_ridge_and_locality(LeaveGroupOutModel(span))
        mask, error_probabilities, suggested_labels = filter_label_noise(selection)
        expand = span.training_set.expand_to_input_samples
        input_labels = span.training_set.original_input.labels
        attributes = {  # the input samples that the span lacks are gross outliers
            "outliers_": expand(mask, True),
            "outlier_scores_": expand((mask + error_probabilities) / 2, 1),
            "likelier_labels_": expand(classes[suggested_labels], classes[input_labels]),
        }
        return OutlierResult(mask, None if mask.any() else selection, attributes)

    def _solve(self, span: Span, outliers: OutlierResult) -> SolverResult:
        """Select the ridge and locality, and solve the generalized eigenproblem or trace ratio."""
        solver = "eigen" if self.solver == "auto" else self.solver
        scaling = self._resolve_scaling(solver)
        k = self._resolve_n_components(span, self._get_default_n_components(span, solver, scaling))
        ridge, locality = self._select_hyperparameters(span, outliers.selection)

        subset = self._subsample_span(span)
        between, within = self.forms(subset)
        if locality < 1:
            between = _interpolate_forms(between, between_classes(subset.labels), locality)
            within = _interpolate_forms(within, within_classes(subset.labels), locality)
        problem = GeneralizedEigenproblem(subset, between, within)
        unit = problem.ridge_unit
        if self.ridge == "paper":
            published_ridge = compute_published_delta(span.root) / unit
            ridge = published_ridge * len(subset.labels) / len(span.labels)
        delta = ridge * unit

        attributes = {"solver_": solver, "ridge_": ridge, "delta_": delta, "locality_": locality}
        if solver == "eigen":
            n_pairs = min(max(k, span.n_classes - 1), span.rank)
            eigenpairs, attributes["precision_"] = problem.solve(delta, n_pairs)
            eigenpairs = self._scale_components(subset, eigenpairs, scaling, locality)
            eigenpairs = eigenpairs.select_leading(k)
        else:
            eigenpairs, attributes["trace_ratio_"] = solve_trace_ratio(
                subset.compute_scatter(between), problem.compute_regularized_within(delta), k
            )
        return self._build_result(subset, eigenpairs, scaling, attributes)

    def _select_hyperparameters(
        self, span: Span, selection: RidgeSelection | None
    ) -> tuple[float, float]:
        """Return the ridge and the locality, selecting by validation any that is automatic.

        `selection` is the outlier filter's, to reuse. The caller resolves ridge="paper".
        """
        ridge = DEFAULT_RIDGE if isinstance(self.ridge, str) else float(self.ridge)
        if not self._is_supervised or not (self.ridge == "auto" or self._blends_with_lda):
            return ridge, 1.0
        ridges = RIDGE_GRID if self.ridge == "auto" else (ridge,)
        localities = LOCALITY_GRID if isinstance(self, UsesNeighbors) else CENTROID_ONLY_GRID
        if selection is None or (ridges, localities) != (RIDGE_GRID, LOCALITY_GRID):
            selection = select_ridge_and_locality(LeaveGroupOutModel(span), ridges, localities)
        ridge = float(selection.ridge) if self.ridge == "auto" else ridge
        if not self._blends_with_lda:
            return ridge, 1.0
        return ridge, _compute_locality(selection, self._subsample_span(span))

    def _build_result(
        self, span: Span, eigenpairs: Eigenpairs, scaling: str, attributes: FittedAttributes
    ) -> SolverResult:
        """Bundle the eigenpairs with their final normalization and the `scaling_` attribute.

        An explicit "unit" or "orthonormal" applies to `components_` itself. Otherwise the feature
        weights stay in the metric, and `scaling_` names the space in which the scaling holds.
        """
        normalization = self.scaling if self.scaling in UNIT_NORM_SCALINGS else None
        if scaling in UNIT_NORM_SCALINGS:
            if self.kernel is not None:
                scaling = f"kernel-{scaling}"
            elif normalization is None and span.root.weights is not None:
                scaling = f"standardized-{scaling}"
        attributes = {"precision_": "exact"} | attributes | {"scaling_": scaling}
        return SolverResult(eigenpairs, attributes, normalization)

    def _resolve_scaling(self, solver: str) -> str:
        """Return `scaling` with "auto" resolved, and raise if `solver` does not support it."""
        if self.scaling == "auto":
            return "balanced" if solver == "eigen" else "orthonormal"
        if solver != "eigen" and self.scaling not in UNIT_NORM_SCALINGS:
            raise InvalidParameterError(
                f"scaling={self.scaling!r} applies to solver='eigen' only, but this fit uses the "
                f"{solver!r} solver. Use scaling='auto' or solver='eigen'."
            )
        return self.scaling

    def _get_default_n_components(self, span: Span, solver: str, scaling: str) -> int:
        """Return the number of components to compute if `n_components` is None."""
        if not self._is_supervised or scaling == "weighted":
            return span.rank
        if solver == "trace_ratio":
            return max(span.n_classes - 1, self._min_trace_ratio_components)
        return span.n_classes - 1 + (EXTRA_COMPONENTS if scaling == "balanced" else 0)

    def _scale_components(
        self, span: Span, pairs: Eigenpairs, scaling: str, locality: float
    ) -> Eigenpairs:
        """Select the usable generalized eigenpairs, and scale the eigenvectors."""
        n_samples, n_leading = len(span.labels), max(span.n_classes - 1, 1)
        # A negative eigenvalue is kept only if it is requested, and its scale is defined.
        if self.n_components is None or scaling in ("weighted", "balanced"):
            pairs = pairs.select_positive()
        else:
            pairs = pairs.select_nonzero()
        check_n_components(self, len(pairs.eigenvalues), "the rank of the between-class scatter")
        half_saturation = locality * self._half_saturation + (1 - locality) * LDA_HALF_SATURATION
        half_saturation *= pairs.eigenvalues[:n_leading].mean()
        return scale_eigenvectors(pairs, scaling, half_saturation, n_samples)

    @property
    def _precision(self) -> str:
        """The `precision` parameter; "exact" for the papers' settings, `pca` and other solvers."""
        is_exact = self._uses_published_settings or self.solver != "eigen" or self.pca is not None
        return "exact" if is_exact else self.precision

    @property
    def _uses_published_settings(self) -> bool:
        """Whether `ridge` is "paper" or 0, which requests the method as published."""
        return self.ridge in ("paper", 0)

    @property
    def _blends_with_lda(self) -> bool:
        """Whether the forms are interpolated with LDA's, by the selected locality."""
        return False

    @property
    def _weighting(self) -> FeatureWeighting:
        """The feature weighting; "rank" for standardize="auto" with a `ridge` of "paper" or 0."""
        if self.standardize == "auto" and self.ridge in ("paper", 0):
            return "rank"
        return super()._weighting

    def _uses_replicates(self, span: Span) -> bool:
        """Return whether the fit cross-validates on so few samples that replicates bias it."""
        uses_validation = self.ridge == "auto" or self.outliers == "auto"
        return uses_validation and len(span.labels) <= MAX_SAMPLES_PER_DIMENSION * span.rank

    def _needs_features(self, independent: bool) -> bool:
        """Return whether ridge="paper" or the feature weighting needs the original features."""
        return self.ridge == "paper" or super()._needs_features(independent)

    @property
    def nested(self) -> bool:
        """Whether fewer components are a prefix of more, which is false for the trace ratio."""
        return self.solver in ("eigen", "auto")


@dataclass(repr=False, eq=False, kw_only=True)
class GraphRatio(UsesNeighbors, Ratio):
    """The ratio criterion, for scatter matrices that come from nearest-neighbor graphs."""

    _min_trace_ratio_components = 10  # its first few components are nearly collinear in the data


def _compute_locality(selection: RidgeSelection, span: Span) -> float:
    """Extrapolate the locality that was selected on a subsample to all samples of `span`.

    If nearest neighbors help in a subsample, they help more in the full data, which is denser.
    """
    if selection.locality == 0:
        return MIN_LOCALITY
    sampled_fraction = min(get_reference_count(selection.model.span) / len(span.labels), 1)
    return float(1 - (1 - selection.locality) * np.sqrt(sampled_fraction))


def _interpolate_forms(graph: QuadraticForm, lda: QuadraticForm, locality: float) -> QuadraticForm:
    """Interpolate between a graph's form and LDA's, scaled to as many edges to random samples."""
    return locality * graph + (1 - locality) * compute_mean_degree(graph) * lda
