"""Tests of whether a line of numbers is an axis, such as wavelengths, and not measurements.

`numbers` has shape (n,), and `others`, the parallel lines, has shape (n_lines, n).
"""

import numpy as np

from subspan.base.axis import MIN_AXIS_LENGTH
from subspan.core.arrays import Array

TOLERANCE = 0.05  # relative, between the steps of an axis, or the factors of a unit conversion


def is_axis(numbers: Array, others: Array) -> bool:
    """Return whether `numbers` count from 0 or 1, or run in even steps as most `others` do not."""
    steps = np.diff(numbers)
    if len(numbers) > 2 and numbers[0] in (0, 1) and (steps == 1).all():
        return True
    is_monotonic = is_ordered(numbers, others, MIN_AXIS_LENGTH)
    return is_monotonic and bool(np.median(np.abs(np.diff(steps) / steps[1:])) < TOLERANCE)


def is_ordered(numbers: Array, others: Array, min_length: int = 3) -> bool:
    """Return whether `min_length` or more `numbers` are monotonic, and most `others` are not."""
    steps = np.diff(np.vstack([numbers, np.where(np.isinf(others), np.nan, others)]))
    first, *rest = ~(steps <= 0).any(axis=1) | ~(steps >= 0).any(axis=1)
    return bool(len(numbers) >= min_length and first and 2 * sum(rest) < len(rest))


def is_out_of_range(numbers: Array, others: Array) -> bool:
    """Return whether most `numbers` are further from the range of `others` than it is wide."""
    if len(others) < 2 or not len(numbers):
        return False
    others = np.where(np.isinf(others), np.nan, others)
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    return bool(np.mean((numbers < 2 * low - high) | (numbers > 2 * high - low)) > 0.5)


def is_unit_conversion(first: Array, second: Array) -> bool:
    """Return whether two axes are proportional, or reciprocal as nm and 1/cm are."""
    mask = np.isfinite(first) & np.isfinite(second) & (first != 0)
    factors = [second[mask] * first[mask], second[mask] / first[mask]] if mask.sum() > 2 else []
    return any(np.ptp(values) < TOLERANCE * np.abs(values).min() for values in factors)
