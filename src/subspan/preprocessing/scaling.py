"""Transforms of each feature's scale: the logarithm, standardization and Pareto scaling."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags
from sklearn.utils.validation import check_non_negative

from subspan.base.parameters import NONE, POSITIVE, Constraint
from subspan.base.schema import Schema, Tensor
from subspan.core.arrays import Array
from subspan.exceptions import DegenerateDataError, InvalidDataError, reraise_as
from subspan.preprocessing.table_step import TableStep


@dataclass(repr=False, eq=False)
class Log(TableStep):
    """Log transform: the natural logarithm of non-negative values.

    Parameters:
        offset: Gives log(x + offset), and 1 keeps sparse counts sparse. None gives
            log(max(x, floor_)).

    Attributes:
        floor_: Half of the smallest positive training value; 0 with an offset.

    Examples:
        >>> from subspan import Log
        >>> Log().fit_transform([[0, 2]]).round(2)  # floor_ is 1
        array([[0.  , 0.69]])
    """

    offset: float | None = None

    _constraints: ClassVar[dict[str, list[Constraint]]] = {"offset": [NONE, POSITIVE]}
    _state_schema: ClassVar[dict[str, Schema]] = {"floor": float}

    @property
    def is_stateful(self) -> bool:
        """Whether the floor is learned from the training samples, which is so with no offset."""
        return self.offset is None

    def _fit_attributes(self, X: Array) -> dict[str, Any]:
        """Compute the floor: half of the smallest positive value, or 0 with an offset."""
        self._check_non_negative(X)
        if self.offset is not None:
            return {"floor_": 0.0}
        if not X.any():
            raise DegenerateDataError("Log needs a positive value or an offset, and X is all zero.")
        return {"floor_": float(X[X > 0].min() / 2)}

    def _transform_array(self, X: Array) -> Array:
        """Compute log(max(x + offset, floor_)) for each value of X."""
        self._check_non_negative(X)
        if sparse.issparse(X):
            return X.log1p()  # type: ignore[attr-defined]
        return np.log(np.maximum(X + (self.offset or 0), self.floor_))

    @reraise_as(InvalidDataError)
    def _check_non_negative(self, X: Array) -> None:
        """Raise `InvalidDataError` if X has a negative value."""
        check_non_negative(X, "the log step. Put it before any step that centers or scales")

    def _can_stay_sparse(self) -> bool:
        """Return whether the offset is 1, for which the logarithm maps 0 to 0."""
        return self.offset == 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


@dataclass(repr=False, eq=False)
class StandardScale(TableStep):
    """Standard scaler: (x - mean) / std for each feature. A constant feature is only centered.

    Attributes:
        mean_: The training mean of each feature, shape (n_features,).
        scale_: The divisor of each feature, shape (n_features,).

    Examples:
        >>> from subspan import StandardScale
        >>> StandardScale().fit([[0], [8]]).transform([[12]])
        array([[2.]])
    """

    is_stateful = True
    _std_exponent: ClassVar[float] = 1
    _state_schema: ClassVar[dict[str, Schema]] = {"mean": Tensor("d"), "scale": Tensor("d")}

    def _fit_attributes(self, X: Array) -> dict[str, Any]:
        """Compute each feature's mean, and its standard deviation to the power `_std_exponent`."""
        scaler = StandardScaler().fit(X)
        return {"mean_": scaler.mean_, "scale_": scaler.scale_**self._std_exponent}

    def _transform_array(self, X: Array) -> Array:
        """Subtract each feature's training mean, and divide by its `scale_`."""
        return (X - self.mean_) / self.scale_


@dataclass(repr=False, eq=False)
class ParetoScale(StandardScale):
    """Pareto scaler: (x - mean) / sqrt(std) for each feature, so large peaks keep some weight.

    Examples:
        >>> from subspan import ParetoScale
        >>> ParetoScale().fit([[0], [8]]).transform([[12]])
        array([[4.]])
    """

    _std_exponent: ClassVar[float] = 0.5
