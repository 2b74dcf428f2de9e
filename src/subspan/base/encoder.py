"""The transformer that encodes a DataFrame's categorical columns, for every estimator."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from subspan.base.categories import (
    CATEGORIES_SCHEMA,
    Categories,
    count_indicators,
    deserialize_categories,
    encode_categories,
    fit_categories,
    get_indicator_names,
    serialize_categories,
)
from subspan.base.cloning import convert_external_errors, flatten_pipeline, transform_to_numpy
from subspan.base.estimator import Estimator
from subspan.base.frames import find_categorical_columns, to_category_strings, to_numeric_matrix
from subspan.base.named_features import validate_features
from subspan.base.parameters import NONE, Constraint
from subspan.base.schema import Schema, State, check_state
from subspan.base.state import check_fitted_transformer, serialize_model, stores_training_data
from subspan.core.arrays import Array, ArrayLike
from subspan.core.protocols import Transformer
from subspan.exceptions import InvalidDataError, reraise_as


@dataclass(repr=False, eq=False)
class EncodeCategories(TransformerMixin, Estimator):
    """One-hot encoder: output the numeric columns, and then an indicator for each category.

    The methods and classifiers apply it by themselves to a DataFrame with string, object or
    categorical columns. Use it as a step to preprocess the numeric columns of such a DataFrame.

    A missing value is a category of its own. An unseen category is imputed: its indicators get the
    training frequencies.

    Parameters:
        numeric: A step or Pipeline to apply to the numeric columns only, or None.

    Attributes:
        categories_: For each categorical column, the training frequency of each category.
        numeric_: The fitted clone of `numeric`, or None.

    Examples:
        >>> import pandas as pd
        >>> from subspan import EncodeCategories, Fill
        >>> X = pd.DataFrame({"ward": ["east", "west"], "age": [30, 50]})
        >>> encoder = EncodeCategories(Fill()).fit(X)
        >>> encoder.get_feature_names_out().tolist()
        ['age', 'ward=east', 'ward=west']
        >>> encoder.transform(pd.DataFrame({"ward": ["west", "south"], "age": [None, 20]})).tolist()
        [[40.0, 0.0, 1.0], [20.0, 0.5, 0.5]]
    """

    numeric: Transformer | None = None

    _constraints: ClassVar[dict[str, list[Constraint]]] = {
        "numeric": [NONE, (lambda v: hasattr(v, "transform"), "a transformer, such as Fill()")]
    }
    _state_schema: ClassVar[dict[str, Schema]] = {
        "categories": CATEGORIES_SCHEMA,
        "numeric": object,
    }

    def fit(self, X: ArrayLike, y: ArrayLike = None) -> Self:
        """Learn the categories of X, shape (n_samples, n_features), and fit `numeric`."""
        self._check_parameters()
        staging = copy(self)  # so that a failed fit leaves self unchanged
        numbers, cells = staging._validate_input(X, find_categorical_columns(X), reset=True)
        staging.categories_, staging.numeric_ = fit_categories(cells), None
        if self.numeric is not None and numbers.shape[1]:
            with convert_external_errors(self.numeric):
                staging.numeric_ = clone(self.numeric).fit(staging._name_columns(numbers), y)
        return self._set_fitted_attributes({k: v for k, v in vars(staging).items() if k[-1] == "_"})

    @staticmethod
    def from_fitted(
        names: Sequence[str], categories: Categories, numeric: Transformer | None
    ) -> EncodeCategories:
        """Build the fitted encoder of the columns `names`, whose `numeric` step is fitted."""
        return EncodeCategories(None if numeric is None else clone(numeric))._set_fitted_attributes(
            {
                "n_features_in_": len(names),
                "feature_names_in_": np.array(names, object),
                "categories_": categories,
                "numeric_": numeric,
            }
        )

    def transform(self, X: ArrayLike) -> Array:
        """Encode X, shape (n_samples, n_features), as float64 numbers and indicators."""
        check_is_fitted(self)
        return self.transform_encoded(self.encode(X))

    def encode(self, X: ArrayLike) -> Array:
        """Return the numeric columns of X and its indicators, without applying `numeric_`."""
        indices = self._split_indices()[1]
        numbers, cells = self._validate_input(X, indices, reset=False)
        return (
            np.hstack([numbers, encode_categories(cells, self.categories_)]) if cells else numbers
        )

    def transform_encoded(self, X: Array) -> Array:
        """Apply `numeric_` to the output of `encode`, or to `Dataset.X`, except its indicators."""
        if self.numeric_ is None:
            return X
        numbers, indicators = np.hsplit(X, [X.shape[1] - count_indicators(self.categories_)])
        numbers = transform_to_numpy(self.numeric_, self._name_columns(numbers))
        return np.hstack([numbers, indicators])

    def get_feature_names_out(self, input_features: ArrayLike = None) -> Array:
        """Return the names of the numeric outputs, and then "column=category" for each category."""
        inputs = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names, categorical = (inputs[indices] for indices in self._split_indices())
        if self.numeric_ is not None:
            names = self.numeric_.get_feature_names_out(names)
        categories = dict(zip(categorical, self.categories_.values(), strict=True))
        return np.array([*names, *get_indicator_names(categories)], object)

    @property
    def encoded_names(self) -> list[str]:
        """The name of each column that `encode` returns."""
        numeric = self._input_names[self._split_indices()[0]]
        return [*numeric, *get_indicator_names(self.categories_)]

    @property
    def input_indices(self) -> Array:
        """The index of the input column of each column that `encode` returns."""
        numeric, categorical = self._split_indices()
        sizes = list(map(len, self.categories_.values()))
        return np.concatenate([numeric, np.repeat(categorical, sizes)]).astype(np.intp)

    @property
    def _input_names(self) -> Array:
        """The name of each input column, or "x0", "x1" and so on if the input had none."""
        return OneToOneFeatureMixin.get_feature_names_out(self)

    def _split_indices(self) -> tuple[list[int], list[int]]:
        """Return the indices of the numeric input columns, and those of the categorical ones."""
        indices = {name: i for i, name in enumerate(self._input_names)}
        categorical = [indices.pop(name) for name in self.categories_]
        return list(indices.values()), categorical

    def _name_columns(self, numbers: Array) -> ArrayLike:
        """Label the numeric columns for `numeric`, since a step may read wavelengths from names."""
        if not hasattr(self, "feature_names_in_"):
            return numbers
        import pandas as pd

        return pd.DataFrame(numbers, columns=self._input_names[self._split_indices()[0]])

    @reraise_as(InvalidDataError)
    def _validate_input(
        self, X: ArrayLike, categorical: list[int], reset: bool
    ) -> tuple[Array, dict[str, Array]]:
        """Split X into a numeric matrix, and the strings of its `categorical` columns by name."""
        if not categorical:
            return validate_features(self, X, reset=reset, dtype=float, ensure_all_finite=False), {}
        import pandas as pd

        if not hasattr(X, "columns"):
            X = validate_features(self, X, reset=reset, dtype=object, ensure_all_finite=False)
        else:
            X = validate_features(self, X, reset=reset, skip_check_array=True)
        frame: Any = X.to_pandas() if hasattr(X, "to_pandas") else pd.DataFrame(X)
        if len(frame) == 0:
            raise InvalidDataError("X has no samples; expected at least 1.")
        names = self._input_names
        cells = {names[i]: to_category_strings(frame.iloc[:, i]) for i in categorical}
        return to_numeric_matrix(frame.iloc[:, np.delete(range(len(names)), categorical)]), cells

    def _stores_training_data(self) -> bool:
        """Return whether the step for the numeric columns stores training samples."""
        return self.numeric_ is not None and stores_training_data(self.numeric_)

    def _get_fitted_state(self) -> State:
        """Serialize the fitted attributes, with `numeric_` as a nested model."""
        numeric = None if self.numeric_ is None else serialize_model(self.numeric_)
        categories = serialize_categories(self.categories_)
        return super()._get_fitted_state() | {"categories": categories, "numeric": numeric}

    def _restore_state(self, fitted: State) -> None:
        """Restore the fitted attributes, and check that the categories belong to input columns."""
        if fitted["numeric"] is not None:
            check_fitted_transformer(fitted["numeric"], "EncodeCategories.numeric")
        super()._restore_state(
            fitted | {"categories": deserialize_categories(fitted["categories"])}
        )
        for name in self.categories_.keys() - set(self._input_names):
            check_state(False, f"the categorical feature {name!r} is not an input column")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def expand_steps(model: Any) -> list[Any]:
    """Return the flattened steps of `model`, with any `encoder_` as a leading step of its own."""
    first, *others = flatten_pipeline(model)
    if hasattr(first, "encoder_"):
        return [first.encoder_, first._remove_encoder(), *others]
    return [first, *others]
