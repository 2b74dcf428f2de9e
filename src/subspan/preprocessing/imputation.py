"""Imputation of missing values."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn import config_context
from sklearn.preprocessing import StandardScaler

from subspan.base.parameters import Constraint, make_choice_constraint
from subspan.base.schema import NotRequired, Schema, State, Tensor, check_state
from subspan.core.arrays import Array
from subspan.preprocessing.table_step import TableStep

DISTANCE_BLOCK_MEGABYTES = 16  # "knn" holds a few such blocks; the default is 1,024


@dataclass(repr=False, eq=False)
class Fill(TableStep):
    """Imputer: replace each missing value (NaN) with a statistic of the training samples.

    A feature that is missing in every training sample is imputed with 0.

    Parameters:
        strategy: The feature's "median" or "min"; or "knn", its mean over the nearest samples that
            have it (Troyanskaya et al. 2001), with distances over the standardized features that
            both samples have. "knn" stores the training samples in the model.
        n_neighbors: Number of neighbors for "knn".

    Attributes:
        values_: The imputed value of each feature, or for "knn" its mean, shape (n_features,).
        scale_: For "knn", the standard deviations, shape (n_features,).
        rows_: For "knn", the standardized training samples with 0 for each missing value, shape
            (n_samples, n_features).
        gaps_: For "knn", the mask of the missing values in `rows_`.

    Examples:
        >>> import numpy as np
        >>> from subspan import Fill
        >>> Fill("median").fit([[1], [2], [9]]).transform([[np.nan], [5]])
        array([[2.],
               [5.]])
    """

    strategy: str = "median"
    n_neighbors: int = 5

    is_stateful = True
    _allows_nan: ClassVar[bool] = True
    _constraints: ClassVar[dict[str, list[Constraint]]] = {
        "strategy": [make_choice_constraint("median", "min", "knn")],
    }
    _state_schema: ClassVar[dict[str, Schema]] = {
        "values": Tensor("d"),
        "scale": NotRequired(Tensor("d")),
        "rows": NotRequired(Tensor("n", "d")),
        "gaps": NotRequired(Tensor("n", "d", kinds="b")),
    }

    def _fit_attributes(self, X: Array) -> dict[str, Any]:
        """Compute each feature's imputed value, and for "knn" the standardized training samples."""
        X = np.where(np.isnan(X).all(axis=0), 0, X)
        if self.strategy == "median":
            return {"values_": np.nanmedian(X, axis=0)}
        if self.strategy == "min":
            return {"values_": np.nanmin(X, axis=0)}
        scaler = StandardScaler().fit(X)
        mean, scale = scaler.mean_, scaler.scale_
        standardized = np.nan_to_num((X - mean) / scale)
        return {"values_": mean, "scale_": scale, "rows_": standardized, "gaps_": np.isnan(X)}

    def _transform_array(self, X: Array) -> Array:
        """Replace each NaN with its feature's value, or for "knn" with its neighbors' mean."""
        nan_mask = np.isnan(X)
        if not (self._stores_training_data() and nan_mask.any()):
            return np.where(nan_mask, self.values_, X)
        from sklearn.impute import KNNImputer

        imputer = KNNImputer(n_neighbors=self.n_neighbors)
        imputer.fit(np.where(self.gaps_, np.nan, self.rows_))
        with config_context(working_memory=DISTANCE_BLOCK_MEGABYTES):
            imputed = np.asarray(imputer.transform((X - self.values_) / self.scale_))
        return np.where(nan_mask, imputed * self.scale_ + self.values_, X)

    def _stores_training_data(self) -> bool:
        """Return whether the step was fitted with "knn", which stores the training samples."""
        return hasattr(self, "rows_")

    def _restore_state(self, fitted: State) -> None:
        """Restore the fitted attributes, requiring all or none of those for "knn"."""
        n_stored = sum(name in fitted for name in ("scale", "rows", "gaps"))
        check_state(n_stored in (0, 3), "Fill must have all of scale, rows and gaps, or none")
        super()._restore_state(fitted)
