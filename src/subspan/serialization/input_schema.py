"""The layout of a model's training data, so that a command can read new data the same way."""

from dataclasses import dataclass, fields
from typing import get_args

from subspan.base.categories import (
    CATEGORIES_SCHEMA,
    Categories,
    count_indicators,
    deserialize_categories,
    get_indicator_names,
    serialize_categories,
)
from subspan.base.schema import (
    Field,
    NotRequired,
    Nullable,
    NumberRange,
    State,
    Tensor,
    check_schema,
    check_state,
    dump_fields,
    load_fields,
)
from subspan.core.arrays import Array, ArrayLike
from subspan.data.dataset import Dataset, ImageShape, Options
from subspan.data.table_schema import NUMERIC_FEATURE, ColumnRole, Role, TableSchema
from subspan.model_selection.class_means import ClassMeanRange

_TABLE_SCHEMA = {
    "columns": [{"name": str, "role": set(get_args(Role.__value__)), "reason": str}],
    "categories": CATEGORIES_SCHEMA,
    "samples": {"rows", "columns"},
    "header_rows": [[str]],
    "skipped_columns": [{"name": str, "reason": str}],
    "layout_options": {field.name: NotRequired(str | bool | list) for field in fields(Options)},
}
_SCHEMA = {
    "label": Field("label_column", Nullable(str)),
    "feature_names": Field("feature_names", Nullable([str])),
    "n_features": Field("n_features", Nullable(int)),
    "image_shape": Field("image_shape", Nullable([NumberRange(1, 10**6)])),
    "transposed": Field("transposed", bool),
    "aligned": Field("aligned", bool),
    "deviations": Field("feature_stds", Nullable(Tensor("d"))),
    "table": NotRequired(_TABLE_SCHEMA),
    "missing_rates": NotRequired(Tensor("numeric")),
    "class_mean_range": NotRequired(
        {"bounds": Tensor(2, "d"), "n_specimens": NumberRange(1, 10**12)}
    ),
}


@dataclass(frozen=True)
class InputSchema:
    """What `subspan fit` stores about its training data.

    Attributes:
        label_column: The name of the label column.
        feature_names: The names of the columns that were used as features, as in `Dataset`.
        n_features: The number of features before preprocessing.
        image_shape: For images, their height and width, and 3 if they have color.
        transposed: Whether the images are column-major, as MATLAB stores them.
        aligned: Whether images are aligned to that shape by their eye coordinates.
        feature_stds: The standard deviation of each preprocessed feature, for ranking features.
        table: How the training table was read. A model file omits its plain numeric features.
        missing_rates: If the model imputes, how often each numeric feature may be missing.
        class_mean_range: For a classifier, the preprocessed features' range, to detect a shift.
    """

    label_column: str | None = None
    feature_names: list[str] | None = None
    n_features: int | None = None
    image_shape: ImageShape | None = None
    transposed: bool = False
    aligned: bool = False
    feature_stds: Array | None = None
    table: TableSchema | None = None
    missing_rates: Array | None = None
    class_mean_range: ClassMeanRange | None = None

    @property
    def categories(self) -> Categories:
        """For each categorical feature, the training frequency of each of its categories."""
        return self.table.categories if self.table else {}

    @property
    def numeric_names(self) -> list[str] | None:
        """`feature_names` without the indicators of the categorical features."""
        names = self.feature_names
        return names and names[: len(names) - count_indicators(self.categories)]

    @staticmethod
    def from_dataset(data: Dataset, X: ArrayLike) -> InputSchema:
        """Build the schema of training `data`, whose preprocessed samples are X."""
        from subspan.classification.importance import compute_feature_std  # slow to import

        return InputSchema(
            label_column=data.label_name,
            feature_names=data.feature_names,
            n_features=data.X.shape[1],
            image_shape=data.image_shape,
            transposed=data.transposed,
            aligned=data.aligned,
            feature_stds=compute_feature_std(X),
            table=data.schema,
        )

    def to_state(self) -> State:
        """Serialize the schema for a model file."""
        table = self.table and _serialize_table(self.table)
        optional: State = {"table": table, "missing_rates": self.missing_rates}
        optional["class_mean_range"] = self.class_mean_range and vars(self.class_mean_range)
        return dump_fields(self, _SCHEMA) | {k: v for k, v in optional.items() if v is not None}

    @staticmethod
    def from_state(state: State) -> InputSchema:
        """Validate a stored `state`, and build the schema from it."""
        check_schema(state, _SCHEMA, "source")
        shape, names, d = state["image_shape"], state["feature_names"], state["n_features"]
        is_valid = shape is None or len(shape) == 2 or list(shape[2:]) == [3]
        check_state(is_valid, "source.image_shape must have two entries, or a third that is 3")
        check_state(names is None or len(names) == d, f"source.feature_names must have {d} entries")
        schema = InputSchema(
            **load_fields(state | {"image_shape": shape and tuple(shape)}, _SCHEMA),
            table=_deserialize_table(state["table"]) if "table" in state else None,
            missing_rates=state.get("missing_rates"),
            class_mean_range=(entry := state.get("class_mean_range")) and ClassMeanRange(**entry),
        )
        if indicators := get_indicator_names(schema.categories):
            has_indicators = (names or [])[-len(indicators) :] == indicators
            check_state(has_indicators, "source.feature_names must end with the categories")
        if (rates := schema.missing_rates) is not None:
            n_numeric = (d or 0) - len(indicators)
            check_schema(rates, Tensor(n_numeric), "source.missing_rates")
        return schema


def _serialize_table(table: TableSchema) -> State:
    """Convert `table` to a state that matches `_TABLE_SCHEMA`."""
    columns = {name: role for name, role in table.columns.items() if role != NUMERIC_FEATURE}
    return {
        "columns": [{"name": name, **role._asdict()} for name, role in columns.items()],
        "categories": serialize_categories(table.categories),
        "samples": table.samples,
        "header_rows": table.header_rows,
        "skipped_columns": [{"name": k, "reason": v} for k, v in table.skipped_columns.items()],
        "layout_options": table.layout_options,
    }


def _deserialize_table(state: State) -> TableSchema:
    """Validate a `state` that matches `_TABLE_SCHEMA`, and build the table schema from it."""
    for name, value in state["layout_options"].items():
        if isinstance(value, list):
            check_schema(value, [str], f"source.table.layout_options.{name}")
    return TableSchema(
        columns={c["name"]: ColumnRole(c["role"], c["reason"]) for c in state["columns"]},
        categories=deserialize_categories(state["categories"]),
        samples=state["samples"],
        header_rows=state["header_rows"],
        skipped_columns={c["name"]: c["reason"] for c in state["skipped_columns"]},
        layout_options=state["layout_options"],
    )
