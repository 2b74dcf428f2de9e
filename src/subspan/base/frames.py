"""Conversion of a DataFrame's columns to numbers and to category strings."""

import sys
import unicodedata
from typing import TYPE_CHECKING, Any

import numpy as np

from subspan.base.categories import MISSING_MARKERS
from subspan.core.arrays import Array, ArrayLike
from subspan.exceptions import InvalidDataError

if TYPE_CHECKING:
    import pandas as pd

MAX_UNCHECKED_CATEGORIES = 10  # a text column with no more distinct values is always categorical
MAX_CATEGORIES_PER_SAMPLE = 0.5  # above this, a text column holds IDs or free text
# Results of `pandas.api.types.infer_dtype`.
_NUMERIC_TYPES = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_CATEGORICAL_TYPES = {"string", "boolean", "categorical", "mixed", "mixed-integer"}


def to_mixed_frame(X: ArrayLike) -> pd.DataFrame | None:
    """Return X as a pandas DataFrame if it is a table with non-numeric columns, or else None.

    A table from PyArrow or Polars is converted. A Boolean column with no missing value is numeric.
    """
    if hasattr(X, "to_pandas") and hasattr(X, "columns"):
        import pyarrow
        from pyarrow.types import is_floating, is_integer

        if all(is_floating(t) or is_integer(t) for t in pyarrow.table(X).schema.types):
            return None
        X = X.to_pandas()
    if "pandas" not in sys.modules or not isinstance(X, sys.modules["pandas"].DataFrame):
        return None
    dtypes = enumerate(X.dtypes.tolist())
    indices = [i for i, dtype in dtypes if dtype.kind not in "iuf" and dtype != np.bool_]
    return X if any(not _is_complete_numeric(X.iloc[:, i]) for i in indices) else None


def to_pandas(X: ArrayLike) -> pd.DataFrame:
    """Convert a table from PyArrow or Polars to pandas, and return a pandas one unchanged."""
    return X.to_pandas() if hasattr(X, "to_pandas") else X


def find_categorical_columns(X: ArrayLike) -> list[int]:
    """Return the indices of the categorical columns of X, which only a mixed table has.

    Raises:
        InvalidDataError: A column holds neither numbers nor categories.
    """
    if (frame := to_mixed_frame(X)) is None:
        return []
    indices = [i for i, dtype in enumerate(frame.dtypes.tolist()) if dtype.kind not in "iuf"]
    return [i for i in indices if _is_categorical(frame.iloc[:, i])]


def to_category_strings(column: pd.Series) -> Array:
    """Convert each value to the string that a table file would have, or "" if it is missing."""
    codes, values = column.factorize()
    return np.array([*map(_format_category, values), ""], object)[codes]


def to_numeric_matrix(frame: pd.DataFrame) -> Array:
    """Convert `frame` to float64, with NaN for missing values; or name the column that fails."""
    try:
        return frame.to_numpy(float, na_value=np.nan)
    except TypeError, ValueError:
        pass
    columns = {name: _parse_numbers(column) for name, column in frame.items()}
    for name in (name for name, numbers in columns.items() if numbers is None):
        raise InvalidDataError(
            f"Column {name!r} has values that are not numbers, but was numeric in training. "
            "Convert it with pandas.to_numeric."
        )
    return np.column_stack(list(columns.values()))


def _format_category(value: Any) -> str:
    """Format one category. A missing value makes pandas convert 3 to 3.0, so both give "3"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = unicodedata.normalize("NFC", str(value).strip())
    return "" if text in MISSING_MARKERS else text


def _parse_numbers(column: pd.Series) -> Array | None:
    """Convert `column` to float64, with NaN for missing values. Return None if that fails."""
    try:
        return column.to_numpy(object, na_value=np.nan).astype(float)
    except TypeError, ValueError:
        return None


def _is_complete_numeric(column: pd.Series) -> bool:
    """Return whether `column` converts to numbers, and is not categorical or an incomplete flag."""
    from pandas.api.types import infer_dtype

    if (kind := infer_dtype(column)) == "boolean":
        return not column.hasnans
    return kind in _NUMERIC_TYPES or (kind != "categorical" and _parse_numbers(column) is not None)


def _is_categorical(column: pd.Series) -> bool:
    """Return whether a column of a mixed table holds categories, or raise if it is unusable."""
    import pandas as pd

    if (kind := pd.api.types.infer_dtype(column)) in ("boolean", "categorical"):
        return True
    if _is_complete_numeric(column):
        return False
    prefix, values = f"Column {column.name!r}", column.dropna()
    if kind not in _CATEGORICAL_TYPES or not all(map(pd.api.types.is_scalar, values)):
        raise InvalidDataError(
            f"{prefix} holds values of type {type(values.iloc[0]).__name__}; expected numbers, "
            "strings or Booleans. Convert it to numbers, or drop it."
        )
    if len(distinct := values.drop_duplicates()) <= MAX_UNCHECKED_CATEGORIES:
        return True
    hint = "To use its values as categories, convert it with astype('category')."
    if len(text := distinct[pd.to_numeric(distinct, errors="coerce").isna()]) < len(distinct) / 2:
        raise InvalidDataError(
            f"{prefix} mixes numbers with text, such as {str(text.iloc[0])[:40]!r}. Replace the "
            f"text with numbers or NaN. {hint}"
        )
    if len(distinct) > MAX_CATEGORIES_PER_SAMPLE * len(column):
        raise InvalidDataError(
            f"{prefix} has {len(distinct):,} distinct values in {len(column):,} samples, so it "
            f"holds IDs or free text. Drop it. {hint}"
        )
    return True
