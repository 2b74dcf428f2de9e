"""Whether features form a sequence or an image, and passing that to estimators that use it."""

import math
import re
from collections.abc import Sequence
from itertools import product
from typing import Any, Literal

import numpy as np

from subspan.base.axis import NumberedFeatures, group_numbered_features
from subspan.core.arrays import Array
from subspan.core.linalg import EPS

type FeatureLayout = Literal["auto", "sequence", "unordered"] | tuple[int, ...]

MIN_SEQUENCE_FRACTION = 0.9  # of the features; the others may be covariates
_INDEX_REGEX = re.compile(r"\d{1,9}")


def infer_feature_layout(names: Sequence[str] | Array | None) -> FeatureLayout:
    """Infer from the names of the numeric features whether their order can matter.

    Returns:
        "auto", which leaves the decision to the data, for no names or for names of positions:
        regularly spaced numbers (1100, 1100nm, V7), times, dates, or the cells of a grid
        (pixel_3_4). "unordered" for any other names, such as genes or picked peaks.
    """
    if names is None or not len(names):
        return "auto"
    strings = list(map(str, names))
    count = sum(len(g.indices) for g in group_numbered_features(strings) if _is_regular(g))
    is_numbered = count >= MIN_SEQUENCE_FRACTION * len(strings)
    return "auto" if is_numbered or _is_grid(strings) or _are_times(strings) else "unordered"


def get_feature_layout(estimator: Any, attributes: dict[str, Any]) -> FeatureLayout:
    """Return the estimator's `feature_layout`, or for "auto" that of the input's numeric columns.

    `attributes` are the fitted attributes from `check_features`.
    """
    layout: FeatureLayout = estimator.feature_layout
    if layout != "auto":
        return layout
    categorical = attributes["encoder_"].categories_ if "encoder_" in attributes else ()
    names = attributes.get("feature_names_in_", ())
    return infer_feature_layout([name for name in names if name not in categorical])


def _is_regular(group: NumberedFeatures) -> bool:
    """Return whether the numbers of `group` are regularly spaced, on a linear or a log scale."""
    if group.is_regular or group.positions[0] <= 0:
        return group.is_regular
    return group._replace(positions=np.log(group.positions), resolution=EPS).is_regular


def _is_grid(names: list[str]) -> bool:
    """Return whether `names` enumerate a 2-D or 3-D grid in C order, counting from 0 or 1."""
    stem = _INDEX_REGEX.split(names[0])
    if len(stem) not in (3, 4) or any(_INDEX_REGEX.split(name) != stem for name in names):
        return False
    cells = [tuple(map(int, _INDEX_REGEX.findall(name))) for name in names]
    ranges = [range(first, last + 1) for first, last in zip(cells[0], cells[-1], strict=True)]
    has_grid_size = math.prod(map(len, ranges)) == len(cells)
    return max(cells[0]) <= 1 and has_grid_size and cells == [*product(*ranges)]


def _are_times(names: list[str]) -> bool:
    """Return whether all `names` are dates or times of day."""
    import pandas as pd  # deferred, so that a saved recognizer starts faster

    try:
        pd.to_datetime(names, format="mixed", utc=True)
    except ValueError:
        return False
    return not any(map(str.isdigit, names))  # an ID may look like a year


def apply_feature_layout[T](estimator: T, layout: FeatureLayout) -> T:
    """Return `estimator`, or a clone with `layout` in each `feature_layout` parameter at "auto".

    Folds and worker processes get arrays without names, so the layout travels as a parameter.
    An image shape is not passed to a nested estimator, since a step before it may change the shape.
    """
    from sklearn.base import BaseEstimator, clone  # deferred: reading a data set needs neither

    parameters: dict[str, Any] = {}
    if isinstance(estimator, BaseEstimator):
        parameters = {
            name: layout
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "feature_layout"
            and value == "auto"
            and (isinstance(layout, str) or "__" not in name)
        }
    return clone(estimator).set_params(**parameters) if parameters else estimator
