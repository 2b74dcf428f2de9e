"""Baseline correction of spectra."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import LinAlgError, solveh_banded

from subspan.base.parameters import NONE, POSITIVE, Constraint
from subspan.core.arrays import Array
from subspan.exceptions import InvalidDataError, InvalidParameterError
from subspan.preprocessing.table_step import TableStep

MAX_ITERATIONS = 50
MAX_SMOOTHNESS = 1e12  # above this, the penalty's rounding error rivals the weights
_SECOND_DIFFERENCE = (1, -2, 1)


@dataclass(repr=False, eq=False)
class BaselineCorrection(TableStep):
    """Subtract each sample's baseline, by asymmetric least squares (Eilers and Boelens 2005).

        z = argmin sum w_i (x_i - z_i)^2 + smoothness * sum (z_{i-1} - 2 z_i + z_{i+1})^2

    The weight w_i is `asymmetry` where x_i > z_i, and 1 - `asymmetry` elsewhere. The baseline z and
    the weights are updated in turn, until the weights are stable. Features are evenly spaced.

    Parameters:
        smoothness: The penalty on curvature, at most 1e12. None gives 1e7 (n_features / 1000)^4,
            which makes the baseline independent of how finely the spectrum is sampled.
        asymmetry: The weight of points above the baseline. For peaks that point down, use 0.99.

    Examples:
        >>> from subspan import BaselineCorrection
        >>> BaselineCorrection(1e4).fit_transform([[1, 2, 3, 14, 5, 6, 7]]).round().astype(int)
        array([[ 0,  0,  0, 10,  0,  0,  0]])
    """

    smoothness: float | None = None
    asymmetry: float = 0.01

    is_order_dependent = True
    _constraints: ClassVar[dict[str, list[Constraint]]] = {
        "smoothness": [NONE, (lambda v: POSITIVE[0](v) and v <= MAX_SMOOTHNESS, "in (0, 1e12]")],
        "asymmetry": [(lambda v: isinstance(v, Real) and 0 < float(v) < 1, "in (0, 1)")],
    }

    def _fit_attributes(self, X: Array) -> dict[str, Any]:
        """Raise unless X has enough features for a second difference."""
        if X.shape[1] < len(_SECOND_DIFFERENCE):
            raise InvalidDataError(
                f"Baseline correction needs at least 3 features. X has {X.shape[1]} feature(s)."
            )
        return {}

    def _transform_array(self, X: Array) -> Array:
        """Subtract the baseline of each sample."""
        d = X.shape[1]
        smoothness = self.smoothness or min(1e7 * (d / 1000) ** 4, MAX_SMOOTHNESS)
        penalty = smoothness * _build_penalty_bands(d)
        centered = X - X.mean(axis=1, keepdims=True)  # so that an offset adds no rounding error
        try:
            return np.array([x - self._fit_baseline(x, penalty) for x in centered])
        except LinAlgError:
            raise InvalidParameterError(
                f"Baseline correction is ill-conditioned with smoothness={smoothness:g} and "
                f"asymmetry={self.asymmetry:g}. Lower smoothness, or move asymmetry toward 0.5."
            ) from None

    def _fit_baseline(self, x: Array, penalty: Array) -> Array:
        """Return the baseline of one sample, given the lower bands of the penalty matrix."""
        weights = np.ones(len(x))
        for _ in range(MAX_ITERATIONS):
            bands = penalty.copy()
            bands[0] += weights
            baseline = solveh_banded(bands, weights * x, lower=True, check_finite=False)
            previous, weights = weights, np.where(x > baseline, self.asymmetry, 1 - self.asymmetry)
            if np.array_equal(weights, previous):
                break
        return baseline


def _build_penalty_bands(n_features: int) -> Array:
    """Build the diagonal and the two lower bands of D'D, for the second-difference matrix D."""
    bands, stencil = np.zeros((3, n_features)), np.array(_SECOND_DIFFERENCE)
    for k in range(3):
        products = stencil[k:] * stencil[: 3 - k]
        bands[k, : n_features - k] = np.convolve(np.ones(n_features - 2), products)
    return bands
