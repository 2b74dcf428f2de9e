"""The fit that every method shares."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags

from subspan.base.schema import NotRequired, Nullable, Tensor, make_label_schema
from subspan.base.state import Saveable
from subspan.base.validation import check_training_set
from subspan.core.arrays import Array, ArrayLike
from subspan.core.feature_weights import FeatureWeighting
from subspan.core.span import Span
from subspan.core.span.kernel import KernelFeatures, compute_kernel_features
from subspan.core.span.subsample import subsample_for_graphs
from subspan.core.span.weighted import build_weighted_span
from subspan.core.training_set import TrainingSet
from subspan.exceptions import extend_error_message
from subspan.methods.base.fit_steps import (
    FittedAttributes,
    OutlierResult,
    SolverResult,
    check_n_components,
    compute_components,
    encode_input_groups,
)
from subspan.methods.base.projection import LinearMap, Projection
from subspan.model_selection.groups import ResolvedGroups, resolve_groups

MAX_REPLICATE_SEARCH_SAMPLES = 50_000  # a subsample of more seldom has two of one specimen
MAX_EXACT_KERNEL_SAMPLES = 2000  # above this, a kernel's many features make exact search slow


@dataclass(repr=False, eq=False)
class Subspace(Projection):
    """The base class of all methods: supervised or unsupervised linear dimensionality reduction.

    `transform` computes `(X - mean_) @ components_.T`, after an optional kernel map.

    Parameters:
        n_components: Number of components. None keeps the informative ones, and "all" every one.
        standardize: True divides each feature by its within-class standard deviation. "auto" also
            upweights discriminative features, and is off under ridge="paper" or 0, unless the
            feature scales differ enough to reduce the numerical rank.
        pca: A preliminary PCA: to this many components, to this fraction of the variance, or with
            "fisher" to n_samples - n_classes.
        kernel: "rbf", "poly", "cosine" or "precomputed". None is linear.
        gamma: Kernel coefficient; by default 1 / the mean squared distance between samples.
        degree: Degree of the polynomial kernel.
        n_landmarks: Number of samples in the kernel's Nystroem approximation. The default is all
            of up to 700 samples, and otherwise a sixth of them, clipped to [700, 1000].
        replicates: If `fit` gets labels but no groups, "auto" groups the samples of a class that
            are far closer together than is typical. None disables this search.

    Attributes:
        classes_: The distinct labels, sorted.
        standardize_: Whether the features were scaled.
        feature_weights_: The factor applied to each feature, shape (n_features,), or None.
        groups_: A group code for each training sample, shared by replicates. Not saved to files.
        groups_status_: Whether those groups were "given" or "detected", or else whether the
            samples were found to be "independent" or their dependence is "unknown".
    """

    n_components: int | str | None = None
    _: KW_ONLY
    standardize: bool | str = "auto"
    pca: float | str | None = None
    kernel: str | None = None
    gamma: float | None = None
    degree: int = 2
    n_landmarks: int | None = None
    replicates: str | None = "auto"

    _state_schema: ClassVar = {
        "classes": NotRequired(make_label_schema("c")),
        "standardize": bool,
        "feature_weights": Nullable(Tensor("d")),
    }

    # With scikit-learn's metadata routing on, `fit` requests groups by default.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def fit(self, X: ArrayLike, y: ArrayLike = None, groups: ArrayLike = None) -> Self:
        """Learn the components.

        Parameters:
            X: Shape (n_samples, n_features).
            y: Class labels, shape (n_samples,).
            groups: The patient or specimen that each sample is a replicate of, shape (n_samples,).

        Returns:
            The fitted estimator.
        """
        self._check_parameters()
        training, fitted = check_training_set(self, X, y, groups, supervised=self._is_supervised)
        fitted |= self._compute_attributes(training, fitted.get("classes_"))
        return self._set_fitted_attributes(fitted)

    def _compute_attributes(
        self, training: TrainingSet, classes: Array | None = None
    ) -> FittedAttributes:
        """Run every step of a fit on validated input, and return the fitted attributes."""
        if (features := self._build_kernel_features(training)) is not None:
            training = features.training_set

        span = self._build_span(training)
        if (gross_outliers := self._detect_gross_outliers(span)).any():
            training = training.drop_samples(gross_outliers)
            span = self._build_span(training)
        groups = self._resolve_groups(span)
        training = replace(training, groups=groups.optional_codes)
        span = span.replace_groups(training.groups)

        outliers = self._filter_label_noise(span, classes)
        n_excluded = gross_outliers.sum() + outliers.outlier_mask.sum()
        hint = f" ({n_excluded} samples were excluded as outliers; outliers=None keeps them.)"
        with extend_error_message(suffix=hint if n_excluded else ""):
            if outliers.outlier_mask.any():
                del span  # free its matrices before building the next
                span = self._build_span(training.drop_samples(outliers.outlier_mask))
            solution = self._solve(span, outliers)

        mean, components = span.root.moments.mean, compute_components(span, solution)
        extras, weights = self._compute_extra_attributes(span, components), span.root.weights
        if features is not None:
            mean, components = features.to_kernel_coefficients(mean, components)
            weights = features.kernel.weights

        attributes = {
            "mean_": mean,
            "components_": components,
            "n_components_": len(components),
            "eigenvalues_": np.array(solution.eigenpairs.eigenvalues),
            "kernel_": None if features is None else features.kernel,
            "standardize_": weights is not None,
            "feature_weights_": weights,
            "groups_": encode_input_groups(training),
            "groups_status_": groups.status,
        }
        return outliers.attributes | solution.attributes | extras | attributes

    # The steps of a fit. None has side effects.

    def _build_kernel_features(self, training: TrainingSet) -> KernelFeatures | None:
        """Map the weighted samples to explicit kernel features; return None without a kernel."""
        if self.kernel is None:
            return None
        weighting = "none" if self.kernel == "precomputed" else self._weighting
        return compute_kernel_features(
            training,
            weighting,
            self.kernel,
            self.gamma,
            self.degree,
            self.n_landmarks,
            self._precision,
        )

    def _build_span(self, training: TrainingSet) -> Span:
        """Weight the features, unless the kernel step has, and build their span after any PCA."""
        weighting, search = "none" if self.kernel else self._weighting, self._neighbor_search
        if self.kernel and search == "auto" and len(training.labels) > MAX_EXACT_KERNEL_SAMPLES:
            search = "approximate"
        return build_weighted_span(training, weighting, self.pca, search, self._precision)

    def _detect_gross_outliers(self, span: Span) -> Array:
        """Return a mask of the distant samples to exclude before any other step."""
        return np.zeros(len(span.labels), bool)

    def _resolve_groups(self, span: Span) -> ResolvedGroups:
        """Return the caller's groups, or search for replicates if they could change the result."""
        is_enabled = self.replicates and self._is_supervised and not self._uses_published_settings
        samples = span if is_enabled and self._uses_replicates(span) else None
        return resolve_groups(span.labels, span.training_set.groups, samples)

    def _filter_label_noise(self, span: Span, classes: Array | None) -> OutlierResult:
        """Find the samples to exclude as mislabeled."""
        return OutlierResult(np.zeros(len(span.labels), bool))

    @abstractmethod
    def _solve(self, span: Span, outliers: OutlierResult) -> SolverResult:
        """Build the scatter matrices, and solve for the components in the span's coordinates."""

    def _compute_extra_attributes(self, span: Span, components: Array) -> FittedAttributes:
        """Compute method-specific fitted attributes, from components on the span's features."""
        return {}

    # How the parameters configure those steps.

    @property
    def _is_supervised(self) -> bool:
        """Whether `fit` uses y."""
        return True

    @property
    def _uses_published_settings(self) -> bool:
        """Whether the parameters request the method as published, without subspan's extensions."""
        return False

    @property
    def _neighbor_search(self) -> str:
        """The neighbor search: "auto", "exact" or "approximate"."""
        return "auto"

    @property
    def _precision(self) -> str:
        """The precision of the span and the solver: "auto" or "exact"."""
        return "exact"

    def _subsample_span(self, span: Span) -> Span:
        """Return the span of the samples that the scatter matrices are built on."""
        return span

    def _uses_replicates(self, span: Span) -> bool:
        """Return whether detecting replicates could change the result."""
        return False

    @property
    def _weighting(self) -> FeatureWeighting:
        """The feature weighting that `standardize` selects."""
        if self.standardize == "auto":
            return "relevance" if self._is_supervised else "rank"
        return "within" if self.standardize else "none"

    def _resolve_n_components(self, span: Span, default: int) -> int:
        """Return `n_components` as an integer within the data's rank, using `default` for None."""
        check_n_components(self, span.rank, "the rank of the centered samples")
        if self.n_components is None:
            return max(min(default, span.rank), 1)
        return span.rank if isinstance(self.n_components, str) else self.n_components

    # The interface for evaluation and serialization.

    @property
    def nested(self) -> bool:
        """Whether a fit with fewer components equals the leading components of a fit with more."""
        return True

    def for_shared_gram(self, independent: bool) -> Self | None:
        """Return a clone to fit on the samples' coordinates in any orthonormal basis, if possible.

        The clone gives the same distances as this method, so one Gram matrix can serve many fits.
        The feature scales must not differ enough to reduce the numerical rank.

        Parameters:
            independent: Whether the samples are linearly independent.

        Returns:
            The clone, or None if the method needs the original features.
        """
        is_customized = type(self).fit is not Subspace.fit or not self.is_plain_map
        if is_customized or self.kernel is not None or self._needs_features(independent):
            return None
        return clone(self).set_params(standardize=False)

    def _needs_features(self, independent: bool) -> bool:
        """Return whether the fit depends on the original features, beyond their inner products."""
        return self._weighting not in ("none", "rank")

    def _to_serializable(self) -> Saveable:
        """Return the object to save: this model, or a `LinearMap` for a user-defined subclass."""
        if not type(self).__module__.startswith("subspan.") and self.is_plain_map:
            return LinearMap.from_method(self)
        return super()._to_serializable()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = bool(self._is_supervised)
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class UsesNeighbors(Subspace):
    """The base class of methods whose scatter matrices come from nearest-neighbor graphs.

    Parameters:
        neighbors: The search: "exact"; "approximate", which on large data builds the graphs on a
            subsample; or "auto", which is approximate above 10,000 samples, or 2,000 with a kernel.

    Attributes:
        neighbors_: The search that was used, "exact" or "approximate".
    """

    neighbors: str = "auto"

    _state_schema: ClassVar = {"neighbors": {"exact", "approximate"}}

    @property
    def _neighbor_search(self) -> str:
        """The neighbor search that the `neighbors` parameter selects."""
        return self.neighbors

    def _subsample_span(self, span: Span) -> Span:
        """Return a stratified subsample if `span` is large and its search is approximate."""
        return subsample_for_graphs(span)

    def _uses_replicates(self, span: Span) -> bool:
        """Return whether the search is exact, or the data small enough, to detect replicates."""
        return not span.is_approximate or len(span.labels) <= MAX_REPLICATE_SEARCH_SAMPLES

    def _compute_extra_attributes(self, span: Span, components: Array) -> FittedAttributes:
        """Add `neighbors_`, the neighbor search that was used, to the fitted attributes."""
        search = "approximate" if span.is_approximate else "exact"
        return super()._compute_extra_attributes(span, components) | {"neighbors_": search}
