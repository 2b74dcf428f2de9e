"""The base class of the steps that transform a feature matrix."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from subspan.base.axis import find_axis_order
from subspan.base.estimator import Estimator, get_input_attributes
from subspan.base.frames import find_categorical_columns
from subspan.base.named_features import validate_features
from subspan.base.schema import NotRequired, Schema, State, Tensor, check_state
from subspan.core.arrays import Array, ArrayLike
from subspan.core.matrix.dispatch import to_dense
from subspan.data.dataset import ImageShape
from subspan.exceptions import InvalidDataError


class TableStep(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """An unsupervised transformer of a matrix, shape (n_samples, n_features).

    If it is fitted to a DataFrame whose wavelengths are out of order, its output is sorted, since
    the later steps of a Pipeline receive no names.
    """

    is_order_dependent: ClassVar[bool] = False  # whether it needs its input sorted
    _allows_nan: ClassVar[bool] = False
    _state_schema: ClassVar[dict[str, Schema]] = {
        "order": NotRequired(Tensor("outputs", kinds="i"))
    }

    @property
    def is_stateful(self) -> bool:
        """Whether a sample's output depends on the training samples."""
        return False

    def fit(self, X: ArrayLike, y: ArrayLike = None) -> Self:
        """Learn the step's statistics from X, shape (n_samples, n_features). y is ignored."""
        self._check_parameters()
        staging = clone(self)  # receives n_features_in_, so that a failed fit leaves self unchanged
        statistics = staging._fit_attributes(staging._validate_input(X, reset=True))
        vars(staging).update(statistics)
        if (order := staging._find_order()) is not None:
            statistics["order_"] = order
        return self._set_fitted_attributes(get_input_attributes(staging) | statistics)

    def transform(self, X: ArrayLike) -> Array:
        """Apply the fitted step to X, shape (n_samples, n_features)."""
        check_is_fitted(self)
        self._check_parameters()
        X = self._validate_input(X, reset=False)
        if not hasattr(self, "order_"):
            return self._transform_array(X)
        if self.is_order_dependent:
            return self._transform_array(X[:, self.order_])
        return self._transform_array(X)[:, self.order_]

    def get_feature_names_out(self, input_features: ArrayLike = None) -> Array:
        """Return the name of each output feature, which is that of an input feature."""
        return super().get_feature_names_out(input_features)[self.input_indices]

    @property
    def input_indices(self) -> Array:
        """The index of the input feature that each output feature corresponds to."""
        return np.flatnonzero(self.required_mask)[getattr(self, "order_", slice(None))]

    @property
    def required_mask(self) -> Array:
        """Whether the step reads each input feature, shape (n_features,)."""
        return np.ones(self.n_features_in_, bool)

    def get_output_shape(self, shape: ImageShape | None) -> ImageShape | None:
        """Return the output's image shape for input of `shape`, or None if it is not an image."""
        return shape

    def _fit_attributes(self, X: Array) -> dict[str, Any]:
        """Compute the fitted attributes, by name, from the validated training samples."""
        return {}

    def _find_order(self) -> Array | None:
        """Return the permutation that sorts the output features by wavelength, or None."""
        names = getattr(self, "feature_names_in_", None)
        return None if names is None else find_axis_order(names[self.required_mask])

    def _transform_array(self, X: Array) -> Array:
        """Apply the step to a validated float64 matrix. Subclasses implement this."""
        raise NotImplementedError

    def _can_stay_sparse(self) -> bool:
        """Return whether the step transforms sparse input without making it dense."""
        return False

    def _validate_input(self, X: ArrayLike, reset: bool) -> Array:
        """Convert X to float64, dense if the step needs it. `reset` records its features."""
        finite = "allow-nan" if self._allows_nan else True
        try:
            X = validate_features(
                self, X, reset=reset, accept_sparse="csr", dtype=float, ensure_all_finite=finite
            )
        except ValueError as error:
            if not (reset and (indices := find_categorical_columns(X))):
                raise InvalidDataError(str(error)) from error
            name = list(getattr(X, "column_names", X.columns))[indices[0]]
            raise InvalidDataError(
                f"{type(self).__name__} needs numbers, but the column {name!r} is categorical. "
                f"Use EncodeCategories({self!r}), which applies it to the other columns."
            ) from error
        if self._can_stay_sparse():
            return X
        return to_dense(X, f"{type(self).__name__} on", "Omit the step.")

    def _restore_state(self, fitted: State) -> None:
        """Restore the fitted attributes, and check that any `order_` is a permutation."""
        super()._restore_state(fitted)
        if "order" in fitted:
            is_valid = np.array_equal(np.sort(self.order_), range(self.required_mask.sum()))
            check_state(is_valid, "order must be a permutation of the output features")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self._allows_nan
        return tags


def divide_safely(X: Array, divisors: Array) -> Array:
    """Return X / divisors, leaving X unchanged where a divisor is zero."""
    return X / np.where(divisors == 0, 1, divisors)
