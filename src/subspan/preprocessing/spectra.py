"""Steps for spectra and abundance profiles, which transform each sample as a whole."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.preprocessing import normalize

from subspan.base.axis import find_axis_order
from subspan.base.parameters import POSITIVE_INTEGER, Constraint
from subspan.base.schema import Schema, Tensor
from subspan.core.arrays import Array, ArrayLike
from subspan.core.linalg import EPS
from subspan.data.dataset import ImageShape, format_list
from subspan.exceptions import (
    DegenerateDataError,
    InvalidDataError,
    InvalidParameterError,
    reraise_as,
)
from subspan.preprocessing.table_step import TableStep, divide_safely

# Centering a constant sample leaves rounding error, which is below this fraction of its mean.
ZERO_STD_TOLERANCE = 1000 * EPS

_DEGREE: Constraint = (lambda v: isinstance(v, Integral) and int(v) >= 0, "an integer >= 0")
_REAL: Constraint = (lambda v: isinstance(v, Real), "a number")
_WAVELENGTH_PATTERN = re.compile(r"(?:^-)?\d+(?:[.,]\d+)?(?:e[+-]\d+)?", re.IGNORECASE)


@dataclass(repr=False, eq=False)
class SNV(TableStep):
    """Standard normal variate (Barnes, Dhanoa and Lister 1989): (x - mean(x)) / std(x) per sample.

    The standard deviation has n_features - 1 degrees of freedom. A constant sample becomes zeros.

    Examples:
        >>> from subspan import SNV
        >>> SNV().fit_transform([[10, 20, 30]])
        array([[-1.,  0.,  1.]])
    """

    def _transform_array(self, X: Array) -> Array:
        """Center each sample, and divide it by its standard deviation."""
        means = X.mean(axis=1, keepdims=True)
        centered = X - means
        std = np.linalg.norm(centered, axis=1, keepdims=True) / np.sqrt(max(X.shape[1] - 1, 1))
        return divide_safely(centered, std) * (std > ZERO_STD_TOLERANCE * np.abs(means))


@dataclass(repr=False, eq=False)
class MSC(TableStep):
    """Multiplicative scatter correction (Geladi, MacDougall and Martens 1985).

    Each sample is regressed as x = a + b reference by least squares, and becomes (x - a) / b. A
    sample with b = 0, such as a constant one, is only shifted.

    Attributes:
        reference_: The mean training spectrum, shape (n_features,).

    Examples:
        >>> from subspan import MSC
        >>> MSC().fit([[1, 2, 4]]).transform([[12, 14, 18]])
        array([[1., 2., 4.]])
    """

    is_stateful = True
    _state_schema: ClassVar[dict[str, Schema]] = {"reference": Tensor("d")}

    @property
    def slope_weights(self) -> Array:
        """The weights that map a centered sample to its slope b, shape (n_features, 1)."""
        centered = self.reference_ - self.reference_.mean()
        return divide_safely(centered, centered @ centered)[:, None]

    def _fit_attributes(self, X: Array) -> dict[str, Any]:
        """Compute the reference spectrum, the mean of the training samples."""
        return {"reference_": X.mean(axis=0)}

    def _transform_array(self, X: Array) -> Array:
        """Remove each sample's offset and slope relative to the reference spectrum."""
        centered = X - X.mean(axis=1, keepdims=True)
        slopes = centered @ self.slope_weights
        slopes *= np.abs(slopes) > ZERO_STD_TOLERANCE
        return divide_safely(centered, slopes) + self.reference_.mean()


@dataclass(repr=False, eq=False)
class SavitzkyGolay(TableStep):
    """Savitzky-Golay filter (1964): smooth or differentiate each sample with local polynomials.

    Features are treated as evenly spaced, and a derivative is per feature step. Each end uses the
    polynomial of the nearest full window.

    Parameters:
        window: Number of features in each polynomial fit; odd.
        order: Degree of the polynomial; less than `window`.
        derivative: Order of the derivative, at most `order`; 0 smooths.

    Examples:
        >>> from subspan import SavitzkyGolay
        >>> SavitzkyGolay(3, 2, derivative=1).fit_transform([[1, 4, 9, 16]])
        array([[2., 4., 6., 8.]])
    """

    window: int = 11
    order: int = 2
    derivative: int = 0

    is_order_dependent = True
    _constraints: ClassVar[dict[str, list[Constraint]]] = {
        "window": [POSITIVE_INTEGER],
        "order": [_DEGREE],
        "derivative": [_DEGREE],
    }

    def _fit_attributes(self, X: Array) -> dict[str, Any]:
        """Raise unless the window, order and derivative suit each other and the width of X."""
        if not (self.window % 2 and self.derivative <= self.order < self.window):
            raise InvalidParameterError(
                "Savitzky-Golay needs an odd window and derivative <= order < window. "
                f"Got window={self.window}, order={self.order} and derivative={self.derivative}."
            )
        if self.window > X.shape[1]:
            raise InvalidParameterError(
                f"The Savitzky-Golay window must not exceed the {X.shape[1]} feature(s) of X. "
                f"Got window={self.window}."
            )
        return {}

    def _transform_array(self, X: Array) -> Array:
        """Apply SciPy's Savitzky-Golay filter along the features of each sample."""
        from scipy.signal import savgol_filter

        return savgol_filter(X, self.window, self.order, self.derivative)


@dataclass(repr=False, eq=False)
class WavelengthRange(TableStep):
    """Feature selector that keeps the wavelengths in [low, high].

    Parameters:
        low: Lower bound, in the unit of `wavelengths`, which may be wavenumbers, shifts or masses.
        high: Upper bound, in the same unit.
        wavelengths: Shape (n_features,). By default they are parsed from the feature names, such
            as 1100, X1100 or 1100nm.

    Attributes:
        kept_: Boolean mask of the selected features, shape (n_features,).

    Examples:
        >>> from subspan import WavelengthRange
        >>> WavelengthRange(1100, 1200, [1000, 1100, 1200]).fit_transform([[7, 8, 9]])
        array([[8., 9.]])
    """

    low: float = -np.inf
    high: float = np.inf
    wavelengths: ArrayLike = None

    _allows_nan: ClassVar[bool] = True
    _constraints: ClassVar[dict[str, list[Constraint]]] = {"low": [_REAL], "high": [_REAL]}
    _state_schema: ClassVar[dict[str, Schema]] = {"kept": Tensor("d", kinds="b")}

    def get_output_shape(self, shape: ImageShape | None) -> ImageShape | None:
        """Return None, since a subset of the features does not form an image."""
        return None

    @property
    def required_mask(self) -> Array:
        """`kept_`, since the step reads no other feature."""
        return self.kept_

    def within(self, wavelengths: Array) -> Array:
        """Return the mask of the `wavelengths` in [low, high]. Raise if there are none."""
        low, high = sorted([self.low, self.high])
        mask = (low <= wavelengths) & (wavelengths <= high)
        if not mask.any():
            raise InvalidParameterError(
                f"No wavelength lies in [{low:g}, {high:g}]. "
                f"They run from {wavelengths.min():g} to {wavelengths.max():g}."
            )
        return mask

    def _fit_attributes(self, X: Array) -> dict[str, Any]:
        """Compute the mask of the features whose wavelengths are in [low, high]."""
        if self.wavelengths is None:
            wavelengths = parse_wavelengths(getattr(self, "feature_names_in_", None))
        else:
            with reraise_as(InvalidParameterError):
                wavelengths = np.asarray(self.wavelengths, float)
        if wavelengths.shape != X.shape[1:]:
            raise InvalidParameterError(
                f"Got {wavelengths.size} wavelengths for {X.shape[1]} features."
            )
        return {"kept_": self.within(wavelengths)}

    def _transform_array(self, X: Array) -> Array:
        """Select the features whose wavelengths are in [low, high]."""
        return X[:, self.kept_]


@dataclass(repr=False, eq=False)
class SortWavelengths(TableStep):
    """Sort the features by wavelength, unless they already ascend or descend.

    Parameters:
        wavelengths: Numbers, or names such as 1100nm, shape (n_features,). By default they are the
            feature names. A feature that is not on an evenly spaced axis keeps its index.

    Examples:
        >>> from subspan import SortWavelengths
        >>> wavelengths = [100, 110, 120, 130, 60, 70, 80, 90]
        >>> SortWavelengths(wavelengths).fit_transform([[5, 6, 7, 8, 1, 2, 3, 4]])
        array([[1., 2., 3., 4., 5., 6., 7., 8.]])
    """

    wavelengths: ArrayLike = None

    _allows_nan: ClassVar[bool] = True

    def _find_order(self) -> Array | None:
        """Return the permutation that sorts `wavelengths`, or else the feature names; or None."""
        if self.wavelengths is None:
            return super()._find_order()
        if np.shape(self.wavelengths) != (self.n_features_in_,):
            raise InvalidParameterError(
                f"Got {np.size(self.wavelengths)} wavelengths for {self.n_features_in_} features."
            )
        return find_axis_order(self.wavelengths)

    def _transform_array(self, X: Array) -> Array:
        """Return X, which `transform` then sorts."""
        return X

    def _can_stay_sparse(self) -> bool:
        """Return True, since sorting preserves zeros."""
        return True


def parse_wavelengths(names: Sequence[str] | None) -> Array:
    """Parse the first number in each feature name as its wavelength."""
    if names is None:
        raise InvalidDataError("A range needs the wavelengths, as the names of a table's columns.")
    matches = [_WAVELENGTH_PATTERN.search(name) for name in names]
    if invalid := [name for name, match in zip(names, matches, strict=True) if not match]:
        raise InvalidDataError(
            "A range needs a wavelength in each feature's name, and these have none: "
            f"{format_list(invalid, 4)}. Exclude them."
        )
    return np.array([float(match[0].replace(",", ".")) for match in matches if match])


@dataclass(repr=False, eq=False)
class TotalSum(TableStep):
    """Total-sum normalization (L1 normalizer): x / sum |x| for each sample.

    Zero samples are unchanged, and sparse input stays sparse.

    Examples:
        >>> from subspan import TotalSum
        >>> TotalSum().fit_transform([[1, 3]])
        array([[0.25, 0.75]])
    """

    def _transform_array(self, X: Array) -> Array:
        """Divide each sample by its L1 norm."""
        return normalize(X, "l1")

    def _can_stay_sparse(self) -> bool:
        """Return True, since scaling a sample preserves its zeros."""
        return True


@dataclass(repr=False, eq=False)
class PQN(TableStep):
    """Probabilistic quotient normalization (Dieterle, Ross, Schlotterbeck and Senn 2006).

    Each sample is scaled to sum to 1, and then divided by the median of x / reference over the
    features where both are positive. A few large changes are thus not mistaken for a dilution.

    Attributes:
        reference_: The median of the sum-normalized training samples, shape (n_features,).

    Examples:
        >>> from subspan import PQN
        >>> PQN().fit([[1, 1, 2]]).transform([[10, 10, 80]])
        array([[0.25, 0.25, 2.  ]])
    """

    is_stateful = True
    _state_schema: ClassVar[dict[str, Schema]] = {"reference": Tensor("d")}

    def _fit_attributes(self, X: Array) -> dict[str, Any]:
        """Compute the reference profile, the median of the sum-normalized training samples."""
        reference = np.median(normalize(X, "l1"), axis=0)
        if not (reference > 0).any():
            raise DegenerateDataError(
                "Quotient normalization needs a feature that is positive in most samples. "
                "Put it before any step that centers them, or use the total sum."
            )
        return {"reference_": reference}

    def _transform_array(self, X: Array) -> Array:
        """Sum-normalize each sample, and divide it by its median quotient to the reference."""
        X, positive = normalize(X, "l1"), self.reference_ > 0
        quotients = np.ma.masked_less_equal(X[:, positive] / self.reference_[positive], 0)
        return X / np.ma.filled(np.ma.median(quotients, axis=1, keepdims=True), 1)
