"""A model with its input schema, so that it accepts datasets as well as arrays."""

import math
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

from subspan.base.categories import Categories, get_indicator_names
from subspan.base.cloning import convert_external_errors, flatten_pipeline, get_projection_steps
from subspan.base.encoder import EncodeCategories, expand_steps
from subspan.base.feature_layout import apply_feature_layout
from subspan.base.named_features import record_axis_basis
from subspan.base.resampling import ModelAxis
from subspan.core.arrays import Array, ArrayLike
from subspan.core.matrix.dispatch import to_numpy
from subspan.data.dataset import Dataset
from subspan.data.sources import is_file_reference, is_table_file
from subspan.data.table_schema import TableSchema
from subspan.exceptions import InvalidDataError, ModelFileError
from subspan.model_selection.class_means import ClassMeanRange
from subspan.model_selection.out_of_fold import OutOfFoldResult
from subspan.preprocessing.image_step import Step
from subspan.preprocessing.images import AlignEyes, Resize
from subspan.preprocessing.imputation import Fill
from subspan.preprocessing.registry import StepSpec, apply_steps, build_dataset_steps
from subspan.preprocessing.spectra import WavelengthRange
from subspan.preprocessing.table_step import TableStep
from subspan.serialization.input_schema import InputSchema
from subspan.serialization.loading import read_model_file, write_model
from subspan.serialization.missing_values import MissingValues, estimate_missing_rates
from subspan.serialization.panel_inputs import find_panel_inputs, select_panel_categories
from subspan.utils.files import PathLike


@dataclass(frozen=True)
class DatasetPipeline:
    """A fitted model, and the schema by which commands read new data for it.

    `model` holds every step, so it gives the same results in Python as on the command line. A
    command resizes or aligns images to `input_schema.image_shape` as it decodes them, and therefore
    skips a first step that does the same. Likewise, the reader encodes any categorical features.
    """

    model: Any
    input_schema: InputSchema

    @staticmethod
    def fit(
        method: Any, specs: list[StepSpec], data: Dataset
    ) -> tuple[DatasetPipeline, Dataset, Array, OutOfFoldResult | None]:
        """Fit the preprocessing steps in `specs`, and then a method or classifier, to `data`.

        The reader must already have applied any leading resize or align step.

        Returns:
            The pipeline; the preprocessed data, with any groups inferred from its IDs; and the
            group codes and out-of-fold result from `diagnose_fit`.
        """
        from subspan.data.id_groups import assign_id_groups  # deferred: prediction needs neither
        from subspan.evaluation.diagnostics import assign_one_class_groups, diagnose_fit

        # With no steps, the wavelengths are sorted only for an estimator that reads their order.
        is_order_used = specs or hasattr(method, "feature_layout")
        steps: list[Any] = build_dataset_steps(specs, data) if is_order_used else []
        prepared = apply_steps(steps, data)
        if get_tags(method).target_tags.required:
            prepared = assign_id_groups(prepared)
        elif hasattr(method, "predict"):
            prepared = assign_one_class_groups(prepared)
        method = apply_feature_layout(method, prepared.feature_layout)
        with convert_external_errors(method):
            method.fit(prepared.X, data.y, prepared.groups)
        diagnostics = diagnose_fit(method, prepared.X, data.y)
        schema = InputSchema.from_dataset(data, prepared.X)
        if hasattr(method, "predict") and isinstance(prepared.X, np.ndarray):
            mean_range = ClassMeanRange.from_samples(prepared.X, data.y, diagnostics[0])
            schema = replace(schema, class_mean_range=mean_range)
        if any(isinstance(step, Fill) for step in steps):
            rates = estimate_missing_rates(data.X, data.y)
            schema = replace(schema, missing_rates=rates[: steps[0].n_features_in_])
        # The names that scikit-learn would have taken from a DataFrame.
        if (names := schema.numeric_names) and (steps or not data.categories):
            (steps[0] if steps else method).feature_names_in_ = np.array(names, object)
        if data.schema and data.categories:
            steps = [_build_encoder(data.schema, names or [], steps)]
        if names:
            record_axis_basis(steps[0] if steps else method, data.X, names)
        if specs and (shape := data.image_shape):
            if data.aligned:
                steps.insert(0, AlignEyes((shape[0], shape[1]), data.file_shape).fit(None))
            else:
                file_shape = (*data.file_shape, *shape[2:]) if data.file_shape else shape
                steps.insert(0, Resize(shape, file_shape, data.transposed))
                steps[0].fit([np.zeros(shape, np.uint8)])
        model = make_pipeline(*steps, method) if steps else method
        return DatasetPipeline(model, schema), prepared, *diagnostics

    @staticmethod
    def from_file(path: PathLike) -> DatasetPipeline:
        """Load a model file that holds anything but a face recognizer."""
        if (file := read_model_file(path)).is_recognizer:
            raise ModelFileError(f"{path} holds a face recognizer. Use it with subspan identify.")
        return DatasetPipeline(file.model, file.input_schema or infer_input_schema(file.model))

    def save(self, path: PathLike) -> None:
        """Write the model and its input schema to a model file."""
        write_model(self.model, path, self.input_schema)

    @property
    def transform_steps(self) -> list[Any]:
        """The model's steps, with a `SubspaceClassifier` replaced by the steps of its method."""
        *leading, last = expand_steps(self.model)
        return [*leading, *get_projection_steps(last)]

    @property
    def numeric_steps(self) -> list[Any]:
        """`transform_steps`, with an encoder replaced by its steps for the numeric features."""
        steps = [s.numeric_ if isinstance(s, EncodeCategories) else s for s in self.transform_steps]
        return [inner for step in steps if step is not None for inner in flatten_pipeline(step)]

    @property
    def final_estimator(self) -> Any:
        """The method or classifier that is the model's last step."""
        return flatten_pipeline(self.model)[-1]

    @property
    def is_classifier(self) -> bool:
        """Whether the last step predicts labels."""
        return hasattr(self.final_estimator, "predict")

    def get_feature_names(self, n_features: int) -> list[str]:
        """Return the names of the `n_features` features after preprocessing, or "column i"."""
        names = self.input_schema.numeric_names or []
        for step in self.numeric_steps:
            if names and isinstance(step, TableStep):
                names = [names[i] for i in step.input_indices]
        indicators = get_indicator_names(self.input_schema.categories)
        return (names or [f"column {i}" for i in range(n_features - len(indicators))]) + indicators

    @property
    def required_mask(self) -> Array | None:
        """Whether a panel or a leading range reads each numeric feature; None if all are read."""
        if not (names := self.input_schema.numeric_names):
            return None
        if (mask := find_panel_inputs(self.numeric_steps, len(names))) is not None:
            return mask
        first = next(iter(self.numeric_steps), None)
        return first.kept_ if isinstance(first, WavelengthRange) else None

    @property
    def required_categories(self) -> Categories:
        """The categorical features that the model reads."""
        return select_panel_categories(self.transform_steps[-1], self.input_schema.categories)

    @property
    def imputation_strategy(self) -> str | None:
        """The strategy of the model's `Fill` step, or None if it has none."""
        return next((s.strategy for s in self.numeric_steps if isinstance(s, Fill)), None)

    @property
    def can_impute(self) -> bool:
        """Whether the model imputes missing numbers or unseen categories."""
        return self.imputation_strategy is not None or bool(self.required_categories)

    def drop_decode_time_step(self, steps: list[Any]) -> list[Any]:
        """Return `steps` without a leading resize or align step that the reader already applies."""
        first, shape = steps[0], self.input_schema.image_shape
        return steps[1:] if isinstance(first, Resize | AlignEyes) and first.size == shape else steps

    def get_read_options(self, path: str, label: str | None) -> dict[str, Any]:
        """Return the reader options that read `path` in the same way as the training data."""
        schema = self.input_schema
        options: dict[str, Any] = {
            "labelled": False,
            "expected": schema.numeric_names if schema.feature_names else schema.n_features,
            "keep_missing": self.imputation_strategy is not None,
        }
        if schema.feature_names and is_table_file(Path(path)):
            # The training labels' column applies to new data, but a file of labels does not.
            column = None if is_file_reference(schema.label_column) else schema.label_column
            table = schema.table and replace(schema.table, categories=self.required_categories)
            options.update(label=label or column, schema=table)
            names, mask = schema.numeric_names or [], self.required_mask
            basis = getattr(expand_steps(self.model)[0], "axis_basis_", None)
            options["axis"] = ModelAxis.from_names(names, basis, mask)
            if mask is not None:
                options["unused"] = list(compress(names, ~mask))
        elif shape := schema.image_shape:
            size = shape[::-1] if schema.transposed else shape[:2]
            options.update(size=size, align=schema.aligned, gray=len(shape) == 2)
        elif schema.n_features is None and isinstance(first := self.transform_steps[0], Step):
            options.update(gray=not first.is_color)
        return options

    def transform(self, data: Dataset) -> tuple[Array, MissingValues]:
        """Project `data`, which was read with `get_read_options`, into the model's subspace.

        Returns:
            One row of coordinates for each sample, NaN for an empty one; and the missing values.
        """
        X, missing = self._validate_samples(data)
        points = self._apply_steps(self.transform_steps, X, data)
        return _insert_nan_rows(points, missing.empty_mask), missing

    def preprocess(self, data: Dataset) -> tuple[ArrayLike, MissingValues]:
        """Apply the steps before a classifier to `data`, which was read with `get_read_options`.

        Returns:
            The non-empty samples, as the classifier takes them; and the missing values.
        """
        X, missing = self._validate_samples(data)
        return self._apply_steps(expand_steps(self.model)[:-1], X, data), missing

    def predict_with_p_values(self, X: ArrayLike, missing: MissingValues) -> tuple[Array, Array]:
        """Classify the output of `preprocess`.

        Returns:
            Each sample's class scores and p-value, which are NaN for an empty sample.
        """
        classifier = expand_steps(self.model)[-1]
        scores, p_values = classifier.answer(attach_feature_names(classifier, X))
        return _insert_nan_rows(scores, missing.empty_mask), _insert_nan_rows(
            p_values, missing.empty_mask
        )

    def _validate_samples(self, data: Dataset) -> tuple[ArrayLike, MissingValues]:
        """Check `data` against the schema; return its non-empty samples and its missing values."""
        X, schema = self._convert_image_layout(data), self.input_schema
        rates, mask, categories = schema.missing_rates, self.required_mask, schema.categories
        if data.feature_names and schema.feature_names and X.shape[1] != schema.n_features:
            # The reader omitted the features that the model does not read.
            categories, present = self.required_categories, set(data.feature_names)
            X = _insert_zero_columns(
                X, np.array([name in present for name in schema.feature_names])
            )
            rates = rates if rates is None or mask is None else rates[mask]
        if schema.n_features not in (None, X.shape[1]):
            raise InvalidDataError(
                f"{data.name} has {X.shape[1]:,} features; the model expects {schema.n_features:,}."
            )
        missing = MissingValues.from_samples(data.X, categories)
        if missing.empty_mask.all():
            raise InvalidDataError(f"No sample in {data.name} has a value that the model can use.")
        if rates is not None:
            missing.check_no_empty_columns(data, rates)
        return X[~missing.empty_mask] if missing.empty_mask.any() else X, missing

    def _apply_steps(self, steps: list[Any], X: ArrayLike, data: Dataset) -> Any:
        """Transform the samples X of `data` by each of `steps`."""
        schema = self.input_schema
        if steps and isinstance(steps[0], EncodeCategories):
            X, steps = steps[0].transform_encoded(to_numpy(X)), steps[1:]
        if not (steps := steps and self.drop_decode_time_step(steps)):
            return X
        if schema.image_shape is None and isinstance(steps[0], Resize) and data.file_shape:
            X = X.reshape(len(X), *data.image_shape or ())  # a model from Python takes any size
        X = attach_feature_names(steps[0], X)
        for step in steps:
            X = step.transform(X)
        return X

    def _convert_image_layout(self, data: Dataset) -> ArrayLike:
        """Return `data.X`, with any images resized and transposed to match the training images."""
        X, shape = data.X, self.input_schema.image_shape
        if shape is None or data.image_shape is None:
            return X
        images = X.reshape(len(X), *data.image_shape)
        # Image files are row-major and MATLAB arrays are column-major. Other arrays do not record
        # their order, so they are assumed to match the training data.
        if data.transposed != self.input_schema.transposed and (data.transposed or data.file_shape):
            return Resize(shape).transform(images.transpose(0, 2, 1))
        return X if data.image_shape == shape else Resize(shape).transform(images)


def _build_encoder(table: TableSchema, numeric: list[str], steps: list[Any]) -> EncodeCategories:
    """Build the step that takes the features of `table` in file order, with the fitted `steps`."""
    names = list(numeric)
    for index, name in enumerate(table.get_names("feature", "categorical")):
        if name in table.categories:
            names.insert(index, name)
    pipeline = make_pipeline(*steps) if steps else None
    return EncodeCategories.from_fitted(names, table.categories, pipeline)


def _insert_zero_columns(X: ArrayLike, mask: Array) -> Array:
    """Expand the columns of X to one for each entry of `mask`, with 0 where it is false."""
    expanded = np.zeros((X.shape[0], len(mask)), X.dtype)
    expanded[:, mask] = to_numpy(X)
    return expanded


def _insert_nan_rows(values: Array, empty_mask: Array) -> Array:
    """Expand `values` to one row for each sample, with NaN where `empty_mask` is true."""
    if not empty_mask.any():
        return values
    values = to_numpy(values)
    expanded = np.full((len(empty_mask), *values.shape[1:]), np.nan, np.result_type(values, "f4"))
    expanded[~empty_mask] = values
    return expanded


def attach_feature_names(step: Any, X: ArrayLike) -> ArrayLike:
    """Wrap X, whose columns must match `step`'s, in a DataFrame if `step` expects feature names."""
    if not (hasattr(step, "feature_names_in_") and isinstance(X, np.ndarray)):
        return X
    import pandas as pd

    return pd.DataFrame(X, columns=step.feature_names_in_, copy=False)


def infer_input_schema(model: Any) -> InputSchema:
    """Infer the input schema of a model that was fitted in Python, from its fitted attributes."""
    if isinstance(encoder := expand_steps(model)[0], EncodeCategories):
        columns, table = encoder.encoded_names, TableSchema({}, encoder.categories_)
        return InputSchema(feature_names=columns, n_features=len(columns), table=table)
    first, names = get_projection_steps(model)[0], getattr(model, "feature_names_in_", None)
    names = None if names is None else list(names)
    if isinstance(first, AlignEyes):  # only the reader has the eye coordinates
        return InputSchema(None, names, math.prod(first.size), first.size, aligned=True)
    return InputSchema(feature_names=names, n_features=getattr(model, "n_features_in_", None))
