"""Fitting a clone of any transformer, with groups or on a subset of the training samples."""

from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from subspan.base.estimator import Estimator
from subspan.core.arrays import Array, ArrayLike
from subspan.core.matrix.dispatch import to_numpy
from subspan.core.protocols import Transformer
from subspan.exceptions import DimensionLimitError, ExternalEstimatorError, reraise_as


def clone_and_fit(method: Transformer, X: ArrayLike, y: Array, groups: Array | None) -> Transformer:
    """Fit a clone of `method`, passing `groups` to each step that accepts them."""
    names = [] if groups is None else _get_group_parameters(method)
    with config_context(enable_metadata_routing=False), convert_external_errors(method):
        return clone(method).fit(X, y, **dict.fromkeys(names, groups))


def convert_external_errors(estimator: object) -> AbstractContextManager[None]:
    """Treat a `ValueError` as an input error if `estimator` is a user's or another library's."""
    is_builtin = all(type(s).__module__.startswith("subspan.") for s in flatten_pipeline(estimator))
    return nullcontext() if is_builtin else reraise_as(ExternalEstimatorError)


def transform_to_numpy(method: Transformer, X: ArrayLike) -> Array:
    """Return `method.transform(X)` as a dense NumPy array, converting external errors."""
    with convert_external_errors(method):
        return to_numpy(method.transform(X))


def fit_with_clipped_dimensions(
    method: Transformer, X: ArrayLike, y: Array, groups: Array | None = None
) -> Transformer:
    """Fit a clone of `method`, lowering any `n_components` or `pca` that exceeds X's limit.

    This is for a subset of the samples, such as a fold, which may span fewer dimensions than the
    parameters were chosen for. Each step of a Pipeline is clipped separately.
    """
    if isinstance(method, Pipeline):
        *leading, (last_name, last) = method.steps
        steps = []
        for name, step in leading:
            if hasattr(step, "fit"):
                step = fit_with_clipped_dimensions(step, X, y, groups)
                with convert_external_errors(step):
                    X = step.transform(X)
            steps.append((name, step))
        return Pipeline([*steps, (last_name, fit_with_clipped_dimensions(last, X, y, groups))])
    try:
        return clone_and_fit(method, X, y, groups)
    except DimensionLimitError as error:
        value = method.get_params(deep=False).get(error.parameter)
        if error.limit <= 0 or value != error.requested:
            raise
        clipped = clone(method).set_params(**{error.parameter: error.limit})
    except ExternalEstimatorError:
        # This error gives no limit, but in scikit-learn None keeps all components. An estimator
        # may reject None in any way, so if the retry fails the first error is raised.
        is_external = not isinstance(method, Estimator)
        if is_external and method.get_params(deep=False).get("n_components") is not None:
            with suppress(Exception):
                return clone_and_fit(clone(method).set_params(n_components=None), X, y, groups)
        raise
    return fit_with_clipped_dimensions(clipped, X, y, groups)


def flatten_pipeline(model: Any) -> list[Any]:
    """Return the steps of a Pipeline, with nested ones expanded, or `[model]` for any other."""
    if isinstance(model, Pipeline):
        return [inner for _, step in model.steps for inner in flatten_pipeline(step)]
    return [model]


def get_projection_steps(model: Any) -> list[Any]:
    """Return the flattened steps of `model`, replacing a final classifier by its `method_`."""
    *leading, last = flatten_pipeline(model)
    return [*leading, *(get_projection_steps(last.method_) if hasattr(last, "method_") else [last])]


def _get_group_parameters(method: object) -> list[str]:
    """Return the keywords under which `method.fit` accepts groups, such as "step__groups"."""
    if isinstance(method, Pipeline):
        return [f"{name}__{k}" for name, step in method.steps for k in _get_group_parameters(step)]
    cv_routing = get_routing_for_object(getattr(method, "cv", None))  # as in GridSearchCV
    accepts = has_fit_parameter(method, "groups") or cv_routing.consumes("split", ["groups"])
    return ["groups"] if accepts else []
