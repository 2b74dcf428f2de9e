"""Resampling of spectra from another grid to the axis that a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from subspan.base.axis import MIN_AXIS_LENGTH, NumberedFeatures, find_axes
from subspan.base.frames import find_categorical_columns, to_numeric_matrix, to_pandas
from subspan.base.schema import check_state
from subspan.core.arrays import Array, ArrayLike, subsample_evenly
from subspan.core.linalg import EPS, TINY
from subspan.core.matrix.dispatch import to_numpy
from subspan.exceptions import InvalidDataError

MATCH_TOLERANCE = 0.01  # of a step, within which two positions are equal
END_TOLERANCE = 0.1  # of a step, by which a grid may end short of the axis
MAX_GAP_RATIO = 1.25  # of a step to the median of its neighbors; a longer one has omitted columns
MAX_STEP_RATIO = 10  # of a grid's step to the model's
MAX_BASIS_SIZE = 32
MAX_BASIS_SAMPLES = 256
N_BROADENED_COMPONENTS = 8
BROADENING_WEIGHTS = (0.1, 0.01)  # the prior scales of the second and fourth derivatives, per step
MAX_MAGNITUDE = np.float64(1e30)  # of a value in the basis; a larger one is a fill value


class BandBasis(NamedTuple):
    """The `vectors` of `compute_axis_basis`, shape (n_components, m), at m adjacent `positions`."""

    positions: Array
    vectors: Array


@dataclass(frozen=True, eq=False)
class ModelAxis:
    """The features of a model that lie on its axis, in ascending order.

    Attributes:
        names: Their names, shape (n,).
        features: Their positions, and the stem and resolution of their names.
        step: The median step of the whole axis, including any features that are not required.
        basis: The training spectra's basis from the first to the last of these features, or None.
            It includes the wavelengths between a panel's features.
    """

    names: list[str]
    features: NumberedFeatures
    step: float
    basis: BandBasis | None

    @staticmethod
    def from_names(
        names: Sequence[str], basis: Array | None = None, required_mask: Array | None = None
    ) -> ModelAxis | None:
        """Build the longest axis in `names`, within any `required_mask`; or return None."""
        if not (axes := find_axes(names)):
            return None
        axis = axes[0]
        is_valid = basis is None or basis.shape[1] == len(axis.indices)
        check_state(is_valid, f"axis_basis must have {len(axis.indices)} columns")
        step, required = float(np.median(np.diff(axis.positions))), np.arange(len(axis.indices))
        if required_mask is not None:
            required = required[required_mask[axis.indices]]
        if len(required) < 2:
            return None
        band = slice(required[0], required[-1] + 1)
        band_basis = None if basis is None else BandBasis(axis.positions[band], basis[:, band])
        axis = axis._replace(indices=axis.indices[required], positions=axis.positions[required])
        return ModelAxis([names[i] for i in axis.indices], axis, step, band_basis)

    def match_grid(self, names: Sequence[str]) -> Resampler | None:
        """Return the map from the grid in `names` to this axis, or None if they have no grid.

        Raises:
            InvalidDataError: The grid does not cover this axis, has a gap, or is too coarse.
        """
        stem, targets = self.features.stem, self.features.positions
        grids = [g for g in find_axes(names) if g.stem == stem or not (g.stem and stem)]
        if not grids:
            return None
        grid = max(grids, key=lambda g: g.stem == stem)
        sources, steps = grid.positions, np.diff(grid.positions)
        intervals = np.clip(np.searchsorted(sources, targets) - 1, 0, len(steps) - 1)
        fractions = (targets - sources[intervals]) / steps[intervals]
        nearest = intervals + (fractions > 0.5)
        offsets = np.abs(sources[nearest] - targets)
        tolerance = MATCH_TOLERANCE * self.step
        if np.median(np.diff(nearest)) == 1:  # the same grid may be written with fewer decimals
            tolerance += min(max(grid.resolution, self.features.resolution) / 2, self.step / 4)
        is_matched = offsets <= tolerance
        if is_matched.all():
            targets = sources[nearest]
            note = f"Matched the model's {len(targets):,} wavelengths within {offsets.max():.2g}."
        else:
            _check_coverage(grid, targets, intervals[~is_matched], self._describe(sources))
            if np.median(steps) > MAX_STEP_RATIO * self.step:
                raise InvalidDataError(
                    f"{self._describe(sources)} A grid that is over {MAX_STEP_RATIO} times as "
                    "coarse is not resampled."
                )
            note = f"Resampled the spectra to the model's axis. {self._describe(sources)}"
        basis = None if is_matched.all() else self.basis
        weights = _build_interpolation_matrix(sources, basis.positions if basis else targets)
        used = np.unique(weights.indices)
        input_names = [names[i] for i in grid.indices[used]]
        return Resampler(
            input_names, self.names, sources[used], targets, basis, note if offsets.any() else None
        )

    def _describe(self, sources: Array) -> str:
        """Describe a grid and this axis, for a message."""
        grid, axis = (
            f"{p[0]:.7g} to {p[-1]:.7g} in steps of {step:.4g}"
            for p, step in (
                (sources, np.median(np.diff(sources))),
                (self.features.positions, self.step),
            )
        )
        return f"The input runs from {grid}, and the model's axis from {axis}."


@dataclass(frozen=True, eq=False)
class Resampler:
    """A map from the columns `input_names`, at `sources`, to `output_names`, at `targets`."""

    input_names: list[str]
    output_names: list[str]
    sources: Array
    targets: Array
    basis: BandBasis | None
    note: str | None

    def transform(self, X: ArrayLike) -> Array:
        """Resample X, shape (n_samples, n_sources), to shape (n_samples, n_targets).

        A sample with a missing value is only interpolated, so its other values stay usable.
        """
        X = to_numpy(X)
        result = X @ _build_interpolation_matrix(self.sources, self.targets).T
        is_inside = (self.targets[0] <= self.sources) & (self.sources <= self.targets[-1])
        if self.basis is not None and is_inside.sum() >= MIN_AXIS_LENGTH:
            is_complete = np.isfinite(X).all(axis=1)
            inputs = X[np.ix_(is_complete, is_inside)]
            spectra = _reconstruct_spectra(inputs, self.sources[is_inside], *self.basis)
            result[is_complete] = spectra[:, np.searchsorted(self.basis.positions, self.targets)]
            is_non_negative = X.min(axis=1) >= 0  # which a later logarithm depends on
            result[is_non_negative] = np.maximum(result[is_non_negative], 0)
        return result


def _reconstruct_spectra(X: Array, sources: Array, targets: Array, basis: Array) -> Array:
    """Estimate spectra at `targets`, as a combination of `basis` plus an interpolated residual.

    Interpolation alone flattens the narrow features that a classifier relies on. So each sample is
    regressed on the basis at `sources`, with its own residual variance as the ridge. A coarser grid
    also broadens lines, which adds even derivatives: those are fitted too, and then discarded.
    """
    from scipy.interpolate import CubicSpline

    indices, derivatives, terms = np.arange(len(targets)), basis[:N_BROADENED_COMPONENTS], [basis]
    for weight in BROADENING_WEIGHTS:
        derivatives = CubicSpline(indices, derivatives, axis=1)(indices, 2)
        terms.append(weight * derivatives)
    regressors = CubicSpline(targets, np.vstack(terms), axis=1)(sources)
    centered_regressors, centered = (a - a.mean(axis=1, keepdims=True) for a in (regressors, X))
    left, singular_values, right = np.linalg.svd(centered_regressors, full_matrices=False)
    rank = min(len(regressors), 3 * len(sources) // 4)  # which leaves residuals to measure
    left, singular_values, right = left[:, :rank], singular_values[:rank], right[:rank]
    scores = centered @ right.T
    ridges = np.sum((centered - scores @ right) ** 2, axis=1, keepdims=True) / (len(sources) - rank)
    ridges += EPS * singular_values[0] ** 2 + TINY
    coefficients = (scores * singular_values / (singular_values**2 + ridges)) @ left.T
    residuals = (X - coefficients @ regressors) @ _build_interpolation_matrix(sources, targets).T
    return coefficients[:, : len(basis)] @ basis + residuals


def compute_axis_basis(X: ArrayLike, names: Sequence[str]) -> Array | None:
    """Summarize the training spectra in X, or return None if `names` have no numeric axis.

    Returns:
        Shape (n_components, n_axis_features): the leading right singular vectors of the spectra,
        each scaled by the root mean square of its scores.
    """
    from sklearn.utils import _safe_indexing

    if not (axes := find_axes(names)):
        return None
    rows = _safe_indexing(X, subsample_evenly(np.arange(X.shape[0]), MAX_BASIS_SAMPLES))
    values = _safe_indexing(rows, axes[0].indices, axis=1)
    if find_categorical_columns(values):
        return None
    values = (
        to_numeric_matrix(to_pandas(values)) if hasattr(values, "columns") else to_numpy(values)
    )
    masked = np.ma.masked_array(values, ~(np.abs(values) < MAX_MAGNITUDE), float)
    spectra = masked.filled(masked.mean(axis=0).filled(0)).copy()
    spectra -= spectra.mean(axis=1, keepdims=True)
    left = np.linalg.eigh(spectra @ spectra.T).eigenvectors[:, ::-1][:, :MAX_BASIS_SIZE]
    return left.T @ spectra / np.sqrt(len(spectra))


def _build_interpolation_matrix(sources: Array, targets: Array) -> sparse.csr_array:
    """Build the weights of linear interpolation, shape (n_targets, n_sources), with flat ends."""
    indices = np.interp(targets, sources, np.arange(len(sources)))
    lower, rows = np.floor(indices).astype(int), np.arange(len(targets))
    upper, fractions = np.ceil(indices).astype(int), indices % 1
    entries = np.r_[1 - fractions, fractions], (np.r_[rows, rows], np.r_[lower, upper])
    return sparse.csr_array(entries, shape=(len(targets), len(sources)))


def _check_coverage(
    grid: NumberedFeatures, targets: Array, intervals: Array, description: str
) -> None:
    """Raise if `targets` lie beyond `grid`, or if one of the grid's `intervals` is a gap."""
    from scipy.ndimage import median_filter

    sources, steps = grid.positions, np.diff(grid.positions)
    typical_steps = median_filter(steps, 7, mode="mirror")
    low, high = sources[[0, -1]] + END_TOLERANCE * typical_steps[[0, -1]] * [-1, 1]
    if targets[0] < low or targets[-1] > high:
        raise InvalidDataError(
            f"{description} Spectra are never extrapolated: fit the model again on a range that "
            "both cover."
        )
    is_gap = steps > MAX_GAP_RATIO * typical_steps + grid.rounding_error
    for index in intervals[is_gap[intervals]]:
        raise InvalidDataError(
            f"The input has no columns between {sources[index]:.7g} and {sources[index + 1]:.7g}, "
            "and a gap in its grid is not interpolated."
        )
