"""The numbers in feature names, and whether they are positions on an axis such as wavelength."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from subspan.core.arrays import Array

MIN_AXIS_LENGTH = 8  # chance puts so many numbers in order once in 20,000 lines
STEP_TOLERANCE = 0.05  # relative, between adjacent steps of a regular grid
MIN_REGULAR_FRACTION = 0.8  # of the pairs of adjacent steps; the others border on omitted bands
MAX_COUNTER_START = 10  # the columns before it may be labels and IDs

_NUMBERED_NAME_REGEX = re.compile(
    r"(?:X(?=\d))?"  # which R puts before a header that starts with a digit
    r"(?P<prefix>\D*?)"
    r"(?P<number>(?:(?<![^\W_])-)?\d{1,15}(?:[.,]\d{1,25})?(?:[eE][+-]\d\d?)?)"
    r"(?P<suffix>\D*(?:(?<=cm.)1\D*|(?<=\D)1/cm\D*)?)"  # no second number, except in cm-1
)
_UNIT_REGEX = re.compile(
    r"(?<![a-z])(nm|[uμ]m|cm|ppm|k?ev|[kmgt]?hz|w[ln]?|x|[nm]?ir)(?![a-z])|wave|lambda|λ|raman|shift"
)


class NumberedFeatures(NamedTuple):
    """The features whose names differ only in their number, in ascending order of it.

    Attributes:
        stem: The text around the number, in lower case: "nm" for "1100 nm".
        indices: The index of each feature among all names, shape (n,).
        positions: The number in each name, shape (n,).
        resolution: The unit of the last decimal place, which is 1 for integers.
    """

    stem: str
    indices: Array
    positions: Array
    resolution: float

    @property
    def rounding_error(self) -> float:
        """By how much rounding may change a step; 0 where that would hide an omitted column.

        Steps of 1 and 2 units are rounded only if their sums over four steps are constant.
        """
        units = np.rint(self.positions / self.resolution)
        median, high = np.quantile(np.diff(units), [0.5, 0.9])
        sums = units[4:] - units[:-4]
        is_rounded = median >= 2 or (high >= 2 and np.ptp(np.quantile(sums, [0.05, 0.95])) <= 1)
        return self.resolution if is_rounded else 0

    @property
    def is_counter(self) -> bool:
        """Whether the numbers are integers that count from near 0, or whose stem is not a unit."""
        if (self.positions % 1).any():
            return False
        has_unit = not self.stem or _UNIT_REGEX.search(self.stem)
        is_consecutive = np.median(np.diff(self.positions)) == 1
        return not has_unit or bool(is_consecutive and 0 <= self.positions[0] <= MAX_COUNTER_START)

    @property
    def is_regular(self) -> bool:
        """Whether the step between positions is constant or changes slowly, unlike that of IDs."""
        steps = np.diff(self.positions)
        if not steps.all():
            return False
        is_even = np.abs(np.diff(steps)) <= STEP_TOLERANCE * steps[1:] + self.rounding_error
        return bool(is_even.mean() >= MIN_REGULAR_FRACTION)


def group_numbered_features(names: Iterable[object]) -> list[NumberedFeatures]:
    """Group the `names` that have one number by their stem. Omit groups too short for an axis."""
    members = defaultdict[str, list[tuple[Decimal, int]]](list)
    for index, name in enumerate(names):
        if match := _NUMBERED_NAME_REGEX.fullmatch(str(name).strip().replace("\u2212", "-")):
            stem = f"{match['prefix'].strip()} {match['suffix'].strip()}".strip().casefold()
            members[stem].append((Decimal(match["number"].replace(",", ".")), index))
    groups = []
    for stem, pairs in members.items():
        if len(pairs) >= MIN_AXIS_LENGTH:
            numbers, indices = zip(*sorted(pairs), strict=True)
            resolution = 10.0 ** min(number.as_tuple().exponent for number in numbers)
            groups.append(
                NumberedFeatures(stem, np.array(indices), np.array(numbers, float), resolution)
            )
    return groups


def find_axes(names: Iterable[object]) -> list[NumberedFeatures]:
    """Return the groups of `names` that sample a continuous quantity, with the longest first.

    IDs, running numbers and the positions of picked peaks are not axes.
    """
    axes = [g for g in group_numbered_features(names) if g.is_regular and not g.is_counter]
    return sorted(axes, key=lambda axis: -len(axis.indices))


def find_axis_order(names: Sequence[object] | Array) -> Array | None:
    """Return the permutation that sorts the axes in `names`, or None if each is monotonic.

    A feature that is on no axis keeps its index.
    """
    order = np.arange(len(names))
    for axis in find_axes(names):
        if len(np.unique(np.sign(np.diff(axis.indices)))) > 1:
            order[np.sort(axis.indices)] = axis.indices
    return order if (np.diff(order) < 0).any() else None
