"""Newton's method within bounds, for a few parameters.

On small data, a step of SciPy's optimizers takes several times as long as the objective.
"""

from collections.abc import Callable

import numpy as np

from subspan.core.arrays import Array

type Objective = Callable[[Array], tuple[float, Array, Array]]  # value, gradient and Hessian

MAX_EVALUATIONS = 200
MIN_CURVATURE = 1e-6


def minimize_in_box(
    objective: Objective, start: Array, lower: Array, upper: Array, tolerance: float
) -> tuple[Array, float]:
    """Find a local minimum between the bounds `lower` and `upper`, and return it with its value.

    The search ends when the predicted decrease is below `tolerance`.
    """
    point = start.clip(lower, upper)
    (value, gradient, hessian), step = objective(point), None
    for _ in range(MAX_EVALUATIONS):
        if step is None:
            step = _compute_step(gradient, hessian, lower - point, upper - point)
        if -(gradient @ step) < tolerance:
            break
        candidate = (point + step).clip(lower, upper)
        if (result := objective(candidate))[0] < value:
            point, (value, gradient, hessian), step = candidate, result, None
        else:
            step = step / 4
    return point, value


def _compute_step(gradient: Array, hessian: Array, lower: Array, upper: Array) -> Array:
    """Compute a Newton step within the bounds on the step, which is a direction of descent."""
    # A parameter that its own Newton step would take past a bound moves to the bound alone.
    separate = -gradient / np.maximum(np.abs(hessian.diagonal()), MIN_CURVATURE)
    step = separate.clip(lower, upper)
    is_free = step == separate
    values, vectors = np.linalg.eigh(hessian[is_free][:, is_free])
    step[is_free] = vectors @ (
        -gradient[is_free] @ vectors / np.maximum(abs(values), MIN_CURVATURE)
    )
    return step
