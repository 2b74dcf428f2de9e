"""Schemas for the contents of a model file, and their validation.

A schema is a Python type, a set of allowed values, a dict of schemas, a list of one schema, or one
of the classes here. A string in a shape names a dimension, whose size must agree everywhere.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from subspan.exceptions import ModelFileError

type Schema = Any
type State = dict[str, Any]


class StateError(ModelFileError):
    """A model's stored state does not match its schema, or is inconsistent."""


class Tensor:
    """An array of `shape`, with a NumPy dtype kind among `kinds`. Floats must be finite."""

    def __init__(self, *shape: str | int, kinds: str = "f") -> None:
        self.shape, self.kinds = shape, kinds


def make_label_schema(size: str) -> Tensor:
    """Return the schema of a 1-D array of `size` labels: numbers, strings or objects."""
    return Tensor(size, kinds="biufUO")


@dataclass(frozen=True)
class Dimension:
    """An integer equal to the size of the dimension `name`."""

    name: str


@dataclass(frozen=True)
class NumberRange:
    """A number in [`low`, `high`]. It must be an integer if `low` is."""

    low: float
    high: float


@dataclass(frozen=True)
class Nullable:
    """None, or a value that matches `schema`."""

    schema: Schema


@dataclass(frozen=True)
class Field:
    """A dict entry that stores `attribute` of an object, so that renaming it keeps the key."""

    attribute: str
    schema: Schema


@dataclass(frozen=True)
class NotRequired:
    """A dict entry that may be absent."""

    schema: Schema


class LegacyField(NotRequired):
    """A dict entry that only a migrated file has, and that is never written."""


def dump_fields(instance: object, schema: dict[str, Schema]) -> State:
    """Return the attributes of `instance` that the `Field`s of `schema` name, by stored key."""
    return {key: getattr(instance, f.attribute) for key, f in schema.items() if type(f) is Field}


def load_fields(state: State, schema: dict[str, Schema]) -> dict[str, Any]:
    """Return the values of `state` that the `Field`s of `schema` store, by attribute name."""
    return {f.attribute: state[key] for key, f in schema.items() if type(f) is Field}


def check_state(condition: bool | np.bool_, message: str) -> None:
    """Raise StateError with `message` unless `condition` holds."""
    if not condition:
        raise StateError(message)


def check_schema(
    value: Any, schema: Schema, path: str, sizes: dict[str, int] | None = None
) -> None:
    """Raise StateError unless `value` matches `schema`, recursively.

    Parameters:
        path: The name of `value` in error messages, such as "LDA.mean".
        sizes: The sizes of named dimensions so far. Each new name is added.
    """
    sizes = {} if sizes is None else sizes
    match schema:
        case Nullable() if value is None:
            pass
        case Nullable() | NotRequired() | Field():
            check_schema(value, schema.schema, path, sizes)
        case dict():
            check_schema(value, dict, path)
            for key in value.keys() - schema.keys():
                raise StateError(f"{path} has the unknown entry {key!r}")
            for key, entry_schema in schema.items():
                if key in value:
                    check_schema(value[key], entry_schema, f"{path}.{key}", sizes)
                else:
                    check_state(isinstance(entry_schema, NotRequired), f"{path} lacks {key!r}")
        case [item_schema]:
            check_schema(value, list | tuple, path)
            for item in value:
                check_schema(item, item_schema, path, sizes)
        case set():
            check_schema(value, str, path)
            check_state(value in schema, f"{path} is {value!r}; expected one of {sorted(schema)}")
        case Tensor():
            _check_tensor(value, schema, path, sizes)
        case Dimension(name):
            check_schema(value, int, path)
            expected = sizes.setdefault(name, value)
            check_state(value == expected, f"{path} is {value}; expected {expected}")
        case NumberRange(low, high):
            check_schema(value, type(low), path)
            check_state(low <= value <= high, f"{path} is {value}; expected {low} to {high}")
        case _ if schema is float:
            if not (isinstance(value, int | float | np.floating) and math.isfinite(value)):
                raise StateError(f"{path} is {value!r:.40}; expected a finite number")
        case _ if not isinstance(value.item() if isinstance(value, np.generic) else value, schema):
            type_name = schema.__name__ if isinstance(schema, type) else schema
            raise StateError(f"{path} has type {type(value).__name__}; expected {type_name}")


def _check_tensor(value: Any, schema: Tensor, path: str, sizes: dict[str, int]) -> None:
    """Raise StateError unless `value` is a nonempty, finite array of `schema`'s shape and kind."""
    check_schema(value, np.ndarray, path)
    kind, shape, ndim = value.dtype.kind, value.shape, len(schema.shape)
    check_state(kind in schema.kinds, f"{path} has dtype kind {kind!r}; expected {schema.kinds!r}")
    if value.ndim != ndim or value.size == 0:
        raise StateError(f"{path} has shape {shape}; expected a nonempty {ndim}-D array")
    pairs = zip(schema.shape, shape, strict=True)
    expected = tuple(d if isinstance(d, int) else sizes.setdefault(d, size) for d, size in pairs)
    check_state(shape == expected, f"{path} has shape {shape}; expected {expected}")
    check_state(kind != "f" or np.isfinite(value).all(), f"{path} is not finite")
