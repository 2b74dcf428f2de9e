"""Saving and loading models, for Python and for every command."""

from dataclasses import dataclass
from typing import Any

import subspan
from subspan.base.schema import Nullable, State, StateError, check_schema, check_state
from subspan.base.state import (
    ENVELOPE_SCHEMA,
    Saveable,
    is_fitted,
    serialize_model,
    stores_training_data,
)
from subspan.serialization import model_file
from subspan.serialization.input_schema import InputSchema
from subspan.serialization.migrations import migrate_state
from subspan.utils.files import PathLike


@dataclass(frozen=True)
class ModelFile:
    """A loaded model, its input schema if `subspan fit` wrote it, and the file's format version."""

    model: Any
    input_schema: InputSchema | None
    version: int

    @property
    def is_recognizer(self) -> bool:
        """Whether the model is a `FaceRecognizer`."""
        return hasattr(self.model, "identify")


def load(path: PathLike) -> Any:
    """Load a model that this or any earlier release saved.

    The file is validated, and no code from it is executed.

    Parameters:
        path: The model file.

    Returns:
        The fitted estimator, face recognizer or Pipeline.

    Raises:
        ModelFileError: If the file is corrupt, is not a subspan model, or needs a newer release.
    """
    return read_model_file(path).model


def save(model: object, path: PathLike) -> None:
    """Write a fitted model to a file, atomically.

    Parameters:
        model: A subspan model, or a scikit-learn Pipeline of subspan's steps and methods.
        path: The output file. If the model stores training samples, only its owner can read it.
    """
    write_model(model, path)


def write_model(model: object, path: PathLike, schema: InputSchema | None = None) -> None:
    """Write a fitted model, and optionally its input `schema`, to a model file."""
    state = {"model": serialize_model(model), "source": schema and schema.to_state()}
    if not is_fitted(model):
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(f"This {type(model).__name__} is not fitted yet. Call fit first.")
    model_file.write_state(path, state, private=stores_training_data(model))


def read_model_file(path: PathLike) -> ModelFile:
    """Read, migrate and validate a model file, or raise `ModelFileError`."""
    state, version = model_file.read_state(path)
    with model_file.convert_load_errors(path):
        state = migrate_state(state, version)
        check_schema(state, {"model": dict, "source": Nullable(dict)}, "state")
        model = _deserialize_model(state["model"])
        check_state(is_fitted(model), "the model is not fitted")
        schema = None if state["source"] is None else InputSchema.from_state(state["source"])
    return ModelFile(model, schema, version)


def _deserialize_model(state: State) -> object:
    """Build a model from its `state`, after recursively building the models nested in it."""
    if state.get("class") == "Pipeline":
        return _deserialize_pipeline(state)
    check_schema(state, ENVELOPE_SCHEMA, "model")
    sections = {
        name: {k: _deserialize_model(v) if _is_model_state(v) else v for k, v in entries.items()}
        for name in ("parameters", "fitted")
        if (entries := state[name]) is not None
    }
    return _resolve_model_class(state["class"])._from_state(state | sections)


def _is_model_state(value: object) -> bool:
    """Return whether a stored `value` is the state of a nested model."""
    return isinstance(value, dict) and "class" in value


def _deserialize_pipeline(state: State) -> object:
    """Validate the `state` of a scikit-learn Pipeline, and build the Pipeline."""
    from sklearn.pipeline import Pipeline

    check_schema(state, {"class": str, "steps": [list]}, "Pipeline")
    steps = state["steps"]
    are_pairs = all(len(s) == 2 and isinstance(s[0], str) and _is_model_state(s[1]) for s in steps)
    check_state(are_pairs and len(steps) > 0, "Pipeline.steps must be (name, model) pairs")
    return Pipeline([(name, _deserialize_model(step)) for name, step in steps])


def _resolve_model_class(name: str) -> type[Saveable]:
    """Return subspan's saveable class of that `name`, or raise `StateError`."""
    if name == "LinearMap":
        from subspan.methods.base import LinearMap

        return LinearMap
    cls = getattr(subspan, name) if name in dir(subspan) else None
    if not (isinstance(cls, type) and issubclass(cls, Saveable)):
        raise StateError(f"this release has no model class {name!r}. Upgrade subspan")
    return cls
