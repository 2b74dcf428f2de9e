"""The steps of a fit that every method shares, and the result types of the other steps."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from subspan.core.arrays import Array
from subspan.core.forms import QuadraticForm
from subspan.core.solvers import Eigenpairs
from subspan.core.solvers.scaling import canonicalize_signs, normalize_columns
from subspan.core.span import Span
from subspan.core.training_set import TrainingSet
from subspan.exceptions import DegenerateDataError, DimensionLimitError
from subspan.model_selection.ridge_search import RidgeSelection
from subspan.utils.messages import format_parameter

type FormPair = tuple[QuadraticForm, QuadraticForm]  # between-class, within-class
type FittedAttributes = dict[str, Any]  # fitted attributes by name, not yet set


@dataclass(frozen=True)
class OutlierResult:
    """The result of the label-noise filter.

    Attributes:
        outlier_mask: The samples to exclude, shape (n_samples,).
        selection: The filter's ridge selection, if it excluded no sample, for the solver to reuse.
        attributes: Fitted attributes that describe the outliers.
    """

    outlier_mask: Array
    selection: RidgeSelection | None = None
    attributes: FittedAttributes = field(default_factory=dict)


@dataclass(frozen=True)
class SolverResult:
    """The result of a method's solver.

    Attributes:
        eigenpairs: With eigenvectors in the span's coordinates, shape (rank, n_components).
        attributes: Fitted attributes that describe the solution.
        normalization: "unit" or "orthonormal", to apply in the original feature space; or None.
    """

    eigenpairs: Eigenpairs
    attributes: FittedAttributes = field(default_factory=dict)
    normalization: str | None = None


def compute_components(span: Span, solution: SolverResult) -> Array:
    """Map eigenvectors to `components_`, shape (n_components, n_features), with feature weights."""
    components = span.to_feature_space(solution.eigenpairs.eigenvectors)
    if solution.normalization is not None and span.root.weights is not None:
        components = normalize_columns(components.T, solution.normalization).T
    return canonicalize_signs(components)


def encode_input_groups(training: TrainingSet) -> Array:
    """Return a group code for each input sample, numbered from 0 in order of first occurrence.

    A sample that has no group, or was excluded from `training`, forms a group by itself.
    """
    indices = np.arange(len(training.included_mask))
    if training.groups is None:
        return indices
    groups = training.expand_to_input_samples(training.groups, -1 - indices)
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def check_n_components(method: BaseEstimator, limit: int, reason: str) -> None:
    """Raise if `method.n_components` exceeds `limit`, or if that is 0. `reason` describes it."""
    requested = method.n_components
    if limit == 0:
        raise DegenerateDataError(
            f"{type(method).__name__} finds no component that separates the classes: {reason} "
            "is 0. Try another method, or a kernel."
        )
    if not isinstance(requested, str | None) and requested > limit:
        message = (
            f"{format_parameter('n_components', int(requested))} is more than the limit of "
            f"{limit}, {reason}. Use {format_parameter('n_components', int(limit))} or less, "
            "or omit it."
        )
        raise DimensionLimitError(message, "n_components", requested, limit)
