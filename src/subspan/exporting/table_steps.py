"""Translation of the tabular preprocessing steps to ONNX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from subspan.exceptions import InvalidParameterError
from subspan.exporting.graph import OnnxTensor
from subspan.preprocessing.baseline import BaselineCorrection
from subspan.preprocessing.imputation import Fill
from subspan.preprocessing.scaling import Log, ParetoScale, StandardScale
from subspan.preprocessing.spectra import (
    MSC,
    PQN,
    SNV,
    ZERO_STD_TOLERANCE,
    SavitzkyGolay,
    SortWavelengths,
    TotalSum,
    WavelengthRange,
)
from subspan.preprocessing.table_step import TableStep

type StepTranslator = Callable[[Any, OnnxTensor], OnnxTensor]

SORT_SENTINEL = 1e300  # sorts after every real distance or quotient


def _divide_safely(X: OnnxTensor, divisors: OnnxTensor) -> OnnxTensor:
    """Divide X by `divisors`, treating a zero divisor as 1."""
    return X / (divisors + (divisors.abs() <= 0))


def _translate_snv(step: SNV, X: OnnxTensor) -> OnnxTensor:
    """Translate `SNV` to ONNX: standardize each sample, and map a constant sample to zeros."""
    centered = X - X.mean()
    stds = (centered.compute_squared_norms() / max(step.n_features_in_ - 1, 1)).sqrt()
    return _divide_safely(centered, stds) * (stds > X.mean().abs() * ZERO_STD_TOLERANCE)


def _translate_msc(step: MSC, X: OnnxTensor) -> OnnxTensor:
    """Translate `MSC` to ONNX: remove each sample's offset and slope against the reference."""
    centered = X - X.mean()
    slopes = centered @ step.slope_weights
    divisors = slopes * (slopes.abs() > ZERO_STD_TOLERANCE)
    return _divide_safely(centered, divisors) + step.reference_.mean()


def _translate_savitzky_golay(step: SavitzkyGolay, X: OnnxTensor) -> OnnxTensor:
    """Translate `SavitzkyGolay` to ONNX as weighted sums, since ONNX Runtime lacks float64 Conv."""
    window, indices = step.window, np.arange(step.n_features_in_)
    starts = np.clip(indices - window // 2, 0, len(indices) - window)
    weights = step._transform_array(np.eye(window))[:, indices - starts]
    terms = [X.gather_columns(starts + k) * weights[k] for k in range(window)]
    return sum(terms[1:], terms[0])


def _translate_total_sum(step: TotalSum | PQN, X: OnnxTensor) -> OnnxTensor:
    """Translate `TotalSum` to ONNX: divide each sample by its L1 norm."""
    return _divide_safely(X, X.abs().sum())


def _translate_pqn(step: PQN, X: OnnxTensor) -> OnnxTensor:
    """Translate `PQN` to ONNX: divide each L1-normalized sample by its median positive quotient."""
    X, columns = _translate_total_sum(step, X), np.flatnonzero(step.reference_ > 0)
    quotients = X.gather_columns(columns) / step.reference_[columns]
    n, masked = (quotients > 0).sum(), quotients + (quotients <= 0) * SORT_SENTINEL
    ascending = masked.apply_op("TopK", [len(columns)], largest=0)
    lower, upper = (ascending.gather_elements((i / 2).apply_op("Floor")) for i in (n - 1, n))
    return _divide_safely(X, (lower + upper) / 2 * (n > 0))


def _translate_imputer(step: Fill, X: OnnxTensor) -> OnnxTensor:
    """Translate `Fill` to ONNX: replace each NaN by a constant or by its neighbors' mean."""
    missing = X.apply_op("IsNaN")
    if not hasattr(step, "rows_"):
        return missing.apply_op("Where", step.values_, X)
    # As in scikit-learn's KNNImputer: the mean squared difference over features that both have.
    donors, donor_mask, mask = step.rows_, 1.0 - step.gaps_, -missing.to_float64() + 1
    Z = missing.apply_op("Where", 0.0, (X - step.values_) / step.scale_)
    n_common = mask @ donor_mask.T
    squares = (Z * Z) @ donor_mask.T + mask @ (donors**2).T - Z @ (2 * donors.T)
    distances = _divide_safely(squares, n_common) + (n_common <= 0) * SORT_SENTINEL
    # Shape (n_samples, n_features, n_donors), since the eligible donors differ by feature.
    distances = distances.apply_op("Unsqueeze", [1]) + step.gaps_.T * SORT_SENTINEL
    nearest = distances.apply_op("TopK", [min(step.n_neighbors, len(donors))], largest=0)
    values = X.graph.add_node("Expand", donors.T, distances.apply_op("Shape"))
    values = values.apply_op("GatherElements", nearest.top_k_indices, axis=2)
    valid = nearest <= SORT_SENTINEL / 2
    means = _divide_safely((values * valid).sum(), valid.sum()).apply_op("Squeeze", [2])
    return missing.apply_op("Where", means * step.scale_ + step.values_, X)


def _translate_scaler(step: StandardScale, X: OnnxTensor) -> OnnxTensor:
    """Translate `StandardScale` or `ParetoScale` to ONNX: center and scale each feature."""
    return (X - step.mean_) / step.scale_


def _reject_baseline_correction(step: BaselineCorrection, X: OnnxTensor) -> OnnxTensor:
    """Raise, since ONNX has no operator that solves a linear system."""
    raise InvalidParameterError(
        "Baseline correction cannot be written as ONNX, which has no linear solver. Correct the "
        "spectra before fitting, or use a Savitzky-Golay derivative, such as savgol=11:2:1."
    )


def _translate_with_order(translate: StepTranslator, step: TableStep, X: OnnxTensor) -> OnnxTensor:
    """Translate a step to ONNX, with any sorting of its features by wavelength."""
    if not hasattr(step, "order_"):
        return translate(step, X)
    if step.is_order_dependent:
        return translate(step, X.gather_columns(step.order_))
    return translate(step, X).gather_columns(step.order_)


_TRANSLATORS: dict[type, StepTranslator] = {
    BaselineCorrection: _reject_baseline_correction,
    Fill: _translate_imputer,
    Log: lambda step, X: (X + (step.offset or 0)).clip_min(step.floor_).log(),
    MSC: _translate_msc,
    ParetoScale: _translate_scaler,
    PQN: _translate_pqn,
    SavitzkyGolay: _translate_savitzky_golay,
    SNV: _translate_snv,
    SortWavelengths: lambda step, X: X,
    StandardScale: _translate_scaler,
    TotalSum: _translate_total_sum,
    WavelengthRange: lambda step, X: X.gather_columns(np.flatnonzero(step.kept_)),
}
STEP_TRANSLATORS = {cls: partial(_translate_with_order, f) for cls, f in _TRANSLATORS.items()}
