"""Validation of X against the feature names seen in `fit`, with wavelengths matched as numbers."""

import contextlib
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
from sklearn.utils.validation import validate_data

from subspan.base.axis import find_axes
from subspan.base.frames import to_numeric_matrix, to_pandas
from subspan.base.resampling import ModelAxis, compute_axis_basis
from subspan.core.arrays import ArrayLike
from subspan.exceptions import ResamplingWarning

# The frames that a warning skips, so that it names the caller's line.
_LIBRARY_PATHS = (
    str(Path(__file__).parents[1]),
    str(Path(sklearn.__file__).parent),
    str(Path(contextlib.__file__).with_suffix("")),
)


def validate_features(estimator: Any, X: ArrayLike, reset: bool, **options: Any) -> Any:
    """Run scikit-learn's `validate_data`, on a DataFrame that is resampled to the training axis.

    With `reset`, it records `axis_basis_` beside the feature names, if those have an axis.
    """
    if not reset:
        return validate_data(estimator, match_columns(estimator, X), reset=False, **options)
    X = _convert_axis_labels(X)
    validated = validate_data(estimator, X, reset=True, **options)
    vars(estimator).pop("axis_basis_", None)
    if hasattr(estimator, "feature_names_in_"):
        record_axis_basis(estimator, validated, estimator.feature_names_in_)
    return validated


def record_axis_basis(estimator: Any, X: ArrayLike, names: Any) -> None:
    """Set `estimator.axis_basis_` from the training samples X, if their `names` have an axis."""
    if (basis := compute_axis_basis(X, names)) is not None:
        estimator.axis_basis_ = basis


def match_columns(estimator: Any, X: ArrayLike) -> ArrayLike:
    """Return a DataFrame X with the columns seen in `fit`, if it has another grid; or else X.

    A column outside the estimator's `required_mask` is never read, so it is filled with zeros.
    """
    if not (hasattr(estimator, "feature_names_in_") and hasattr(X, "columns")):
        return X
    expected = list(estimator.feature_names_in_)
    labels = list(getattr(X, "column_names", X.columns))
    if labels == expected:
        return X
    names, mask = list(map(str, labels)), getattr(estimator, "required_mask", None)
    axis = ModelAxis.from_names(expected, getattr(estimator, "axis_basis_", None), mask)
    if axis is None or (resampler := axis.match_grid(names)) is None:
        return X
    import pandas as pd

    frame = to_pandas(X).set_axis(names, axis=1)
    unused = set() if mask is None else set(np.array(expected, object)[~mask])
    others = sorted(set(expected) - unused - set(axis.names))
    if not set(others) <= set(names):
        return X  # `validate_data` names the absent columns
    if resampler.note:
        warnings.warn(resampler.note, ResamplingWarning, skip_file_prefixes=_LIBRARY_PATHS)
    values = resampler.transform(to_numeric_matrix(frame[resampler.input_names]))
    spectra = pd.DataFrame(values, frame.index, axis.names)
    return pd.concat([spectra, frame[others]], axis=1).reindex(columns=expected, fill_value=0.0)


def _convert_axis_labels(X: ArrayLike) -> ArrayLike:
    """Convert a DataFrame's numeric wavelength labels to strings, which scikit-learn records."""
    if not hasattr(X, "set_axis") or all(isinstance(label, str) for label in X.columns):
        return X
    names = list(map(str, X.columns))
    return X.set_axis(names, axis=1) if find_axes(names) else X
