"""Parameter constraints. A parameter name has the same meaning in every method."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from subspan.core.solvers.scaling import SCALINGS
from subspan.core.span.kernel import KERNELS
from subspan.exceptions import InvalidParameterError

type Predicate = Callable[[Any], bool]
# A predicate, and a description of each alternative that satisfies it, for error messages.
type Constraint = tuple[Predicate, *tuple[str, ...]]


def _make_number_constraint(test: Predicate, text: str, cls: type = Real) -> tuple[Predicate, str]:
    """Build a constraint that accepts the finite, non-boolean `cls` instances that pass `test`."""

    def is_valid(value: Any) -> bool:
        """Return whether `value` is a finite, non-boolean `cls` instance that passes `test`."""
        is_number = isinstance(value, cls) and not isinstance(value, bool)
        return is_number and math.isfinite(value) and test(value)

    return is_valid, text


def make_choice_constraint(*choices: str) -> Constraint:
    """Build a constraint that accepts any of the strings `choices`."""
    return lambda v: isinstance(v, str) and v in choices, *map(repr, choices)


NONE: Constraint = (lambda v: v is None, "None")
BOOLEAN: Constraint = (lambda v: isinstance(v, bool | np.bool_), "True", "False")
CALLABLE: Constraint = (callable, "a callable")
ADJACENCY_MATRIX: Constraint = (lambda v: getattr(v, "ndim", 0) == 2, "an adjacency matrix")
POSITIVE_INTEGER = _make_number_constraint(lambda v: v >= 1, "an integer >= 1", Integral)
POSITIVE = _make_number_constraint(lambda v: v > 0, "a number > 0")
NON_NEGATIVE = _make_number_constraint(lambda v: v >= 0, "a number >= 0")
OPEN_UNIT_INTERVAL = _make_number_constraint(lambda v: 0 < v < 1, "a number in (0, 1)")
LEFT_OPEN_UNIT_INTERVAL = _make_number_constraint(lambda v: 0 < v <= 1, "a number in (0, 1]")

PARAMETER_CONSTRAINTS: dict[str, list[Constraint]] = {
    "n_components": [NONE, POSITIVE_INTEGER, make_choice_constraint("all")],
    "n_within": [POSITIVE_INTEGER],
    "n_between": [POSITIVE_INTEGER],
    "n_neighbors": [POSITIVE_INTEGER],
    "neighbors": [make_choice_constraint("auto", "exact", "approximate")],
    "weights": [make_choice_constraint("uniform", "heat"), CALLABLE],
    "ridge": [make_choice_constraint("auto", "paper"), NON_NEGATIVE],
    "standardize": [BOOLEAN, make_choice_constraint("auto")],
    "scaling": [make_choice_constraint("auto", *SCALINGS)],
    "solver": [make_choice_constraint("eigen", "trace_ratio")],
    "precision": [make_choice_constraint("auto", "exact")],
    "outliers": [NONE, make_choice_constraint("auto")],
    "replicates": [NONE, make_choice_constraint("auto")],
    "outlier_level": [LEFT_OPEN_UNIT_INTERVAL],
    "outlier_threshold": [NONE, NON_NEGATIVE],
    "pca": [NONE, POSITIVE_INTEGER, OPEN_UNIT_INTERVAL, make_choice_constraint("fisher")],
    "kernel": [NONE, make_choice_constraint(*KERNELS)],
    "gamma": [NONE, POSITIVE],
    "degree": [POSITIVE_INTEGER],
    "n_landmarks": [NONE, POSITIVE_INTEGER],
    "power": [NON_NEGATIVE],
    "balance": [LEFT_OPEN_UNIT_INTERVAL],
    "n_steps": [POSITIVE_INTEGER],
    "pairs": [make_choice_constraint("rows", "classes")],
    "affinity": [make_choice_constraint("local", "uniform")],
    "supervised": [BOOLEAN],
    "between": [NONE, ADJACENCY_MATRIX, CALLABLE],
    "within": [NONE, ADJACENCY_MATRIX, CALLABLE],
}


def extend_constraints(**extras: Constraint | str) -> dict[str, list[Constraint]]:
    """Return each named parameter's shared constraints, plus one more constraint or choice."""
    return {
        name: [*PARAMETER_CONSTRAINTS[name], make_choice_constraint(x) if isinstance(x, str) else x]
        for name, x in extras.items()
    }


def check_parameters(estimator: BaseEstimator, overrides: dict[str, list[Constraint]]) -> None:
    """Raise InvalidParameterError unless each parameter satisfies one of its constraints.

    `overrides` take precedence over `PARAMETER_CONSTRAINTS`. A parameter in neither is unchecked.
    """
    constraints = PARAMETER_CONSTRAINTS | overrides
    for name, value in estimator.get_params(deep=False).items():
        if name in constraints and not any(test(value) for test, *_ in constraints[name]):
            *others, last = (text for _, *texts in constraints[name] for text in texts)
            expected = f"{', '.join(others)} or {last}" if others else last
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {expected}. "
                f"Got {value!r}."
            )
