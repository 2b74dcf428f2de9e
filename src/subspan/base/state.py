"""A model's serializable state: its class name, parameters and fitted attributes."""

import inspect
from annotationlib import Format
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from subspan.base.schema import LegacyField, Nullable, Schema, State, StateError, check_schema
from subspan.exceptions import InvalidParameterError, reraise_as
from subspan.utils.files import PathLike

ENVELOPE_SCHEMA = {"class": str, "parameters": dict, "defaults": dict, "fitted": Nullable(dict)}


class Saveable:
    """The base of the classes that `subspan.load` can open.

    Each class in the MRO lists its fitted attributes in `_state_schema`, without their trailing
    underscores. No other attribute is saved.
    """

    _state_schema: ClassVar[dict[str, Schema]] = {"others": LegacyField(dict)}

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, atomically.

        A file that contains training samples or faces is readable by its owner only.
        """
        from subspan.serialization.loading import save

        save(self, path)

    def _is_fitted(self) -> bool:
        """Return whether the model has been fitted."""
        raise NotImplementedError

    def _stores_training_data(self) -> bool:
        """Return whether the fitted state contains training samples, or approximations of them."""
        return False

    def _to_serializable(self) -> Saveable:
        """Return the object to save for this model: itself, unless its class is user-defined."""
        if not type(self).__module__.startswith("subspan."):
            raise _make_unserializable_error(self)
        return self

    def _get_fitted_state(self) -> State:
        """Return the fitted attributes that `_state_schema` lists, by stored key."""
        schemas = merge_inherited_dicts(type(self), "_state_schema")
        names = [name for name, schema in schemas.items() if not isinstance(schema, LegacyField)]
        return {name: getattr(self, f"{name}_") for name in names if hasattr(self, f"{name}_")}

    def _restore_state(self, fitted: State) -> None:
        """Set the fitted attributes from a checked state. Raise StateError if inconsistent."""
        others = fitted.pop("others", {})
        vars(self).update({f"{name}_": value for name, value in (others | fitted).items()})

    @classmethod
    def _from_state(cls, state: State) -> Self:
        """Build a model from a state whose nested models are already deserialized.

        Parameter values are validated only where they are used, since `transform` needs none.
        """
        name, signature = cls.__name__, _get_signature(cls)
        check_schema(state, ENVELOPE_SCHEMA, name)
        for unknown in state["parameters"].keys() - signature.keys():
            raise StateError(f"{name} has no parameter {unknown!r} in this release")
        defaults = {key: value for key, value in state["defaults"].items() if key in signature}
        values = {key: _deserialize_parameter(value) for key, value in state["parameters"].items()}
        model = cls(**defaults | values)
        if state["fitted"] is not None:
            check_schema(state["fitted"], merge_inherited_dicts(cls, "_state_schema"), name)
            model._restore_state(state["fitted"])
        return model


def _get_signature(cls: type) -> Mapping[str, inspect.Parameter]:
    """Return the constructor's parameters, whose annotations may name type-checking imports."""
    return inspect.signature(cls, annotation_format=Format.FORWARDREF).parameters


def _deserialize_parameter(value: Any) -> Any:
    """Convert stored {"pairs": [(key, value), ...]} to a dict; return other values unchanged."""
    if not isinstance(value, dict):
        return value
    check_schema(value, {"pairs": [tuple]}, "a parameter")
    with reraise_as(StateError):  # a tuple that is not a pair
        return dict(value["pairs"])


def merge_inherited_dicts(cls: type, name: str) -> dict[str, Any]:
    """Merge the class-level dicts called `name` along the MRO; a subclass overrides its bases."""
    return {k: v for base in reversed(cls.__mro__) for k, v in vars(base).get(name, {}).items()}


def serialize_model(model: object, *, include_fitted: bool = True) -> State:
    """Return the state of a model or Pipeline: its class name, parameters and fitted attributes.

    `include_fitted=False` omits the fitted attributes, as for an estimator that is a parameter.
    """
    if not isinstance(model, Saveable):
        steps = [
            [name, serialize_model(step, include_fitted=include_fitted)]
            for name, step in _get_pipeline_steps(model)
        ]
        return {"class": "Pipeline", "steps": steps}
    model = model._to_serializable()
    # Parameters at their defaults are stored separately. A release that lacks one of them can skip
    # it, and a release that changes a default still finds the value that was used.
    state: State = {"class": type(model).__name__, "parameters": {}, "defaults": {}, "fitted": None}
    for name, parameter in _get_signature(type(model)).items():
        value, default = getattr(model, name), parameter.default
        section = "defaults" if type(value) is type(default) and value == default else "parameters"
        if hasattr(value, "fit"):
            value = serialize_model(value, include_fitted=False)
        elif isinstance(value, dict):  # JSON would convert its keys to strings
            value = {"pairs": list(value.items())}
        state[section][name] = value
    if include_fitted and model._is_fitted():
        state["fitted"] = model._get_fitted_state()
    return state


def is_fitted(model: object) -> bool:
    """Return whether a model, or every step of a Pipeline, is fitted."""
    if isinstance(model, Saveable):
        return model._is_fitted()
    return all(is_fitted(step) for _, step in _get_pipeline_steps(model))


def stores_training_data(model: object) -> bool:
    """Return whether the model's file would contain training samples, or approximations of them."""
    if isinstance(model, Saveable):
        return model._stores_training_data()
    return any(stores_training_data(step) for _, step in _get_pipeline_steps(model))


def check_fitted_transformer(model: object, path: str) -> None:
    """Raise StateError, naming `path`, unless the nested `model` is a fitted transformer."""
    if not (hasattr(model, "transform") and is_fitted(model)):
        raise StateError(f"{path} is not a fitted transformer")


def _get_pipeline_steps(model: Any) -> list[tuple[str, object]]:
    """Return a Pipeline's (name, step) pairs. Raise for any other class, which cannot be saved."""
    from sklearn.pipeline import Pipeline

    if type(model) is not Pipeline:
        raise _make_unserializable_error(model)
    return model.steps


def _make_unserializable_error(model: object) -> InvalidParameterError:
    """Build the error for a model whose class cannot be saved."""
    return InvalidParameterError(
        f"Cannot save {type(model).__module__}.{type(model).__name__}: a model file contains no "
        "code, so it can store only subspan's classes, and the linear maps of their subclasses."
    )
