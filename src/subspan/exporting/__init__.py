"""Exporting a model as an ONNX graph, or a linear map as a CSV table."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

import subspan
from subspan.base.encoder import expand_steps
from subspan.base.state import stores_training_data
from subspan.exceptions import InvalidParameterError, OutputPathError
from subspan.reports.tables import encode_csv
from subspan.serialization.dataset_pipeline import DatasetPipeline, infer_input_schema
from subspan.utils.extras import require_extra
from subspan.utils.files import PathLike, write_bytes


def export(model: Any, path: PathLike) -> None:
    """Write a fitted model to a .onnx file, or a linear map to a .csv file.

    The ONNX input is "X": float32, shape (n_samples, n_features). Any categorical features are a
    second input, "categories", of strings. The output is "coordinates", or for a classifier
    "probabilities" and "p_value". A one-class model has "class_p_values" in place of the
    probabilities. The CSV has one row per numeric feature or category, with its mean and its
    coefficient in each component.

    Parameters:
        model: A fitted method, classifier or Pipeline.
        path: The output file, whose suffix selects the format.
    """
    if hasattr(model, "identify"):
        raise InvalidParameterError("A face recognizer cannot be exported. Store it with save.")
    if not isinstance(model, DatasetPipeline):
        check_is_fitted(model)
        model = DatasetPipeline(model, infer_input_schema(model))
    match Path(path).suffix.lower():
        case ".csv":
            write_bytes(path, _serialize_projection_csv(model))
        case ".onnx":
            write_bytes(path, _serialize_onnx(model), private=stores_training_data(model.model))
        case _:
            raise OutputPathError(f"Cannot write {path}: expected the suffix .onnx or .csv.")


def _serialize_onnx(pipeline: DatasetPipeline) -> bytes:
    """Serialize `pipeline` as an ONNX model, with its feature and class names as metadata."""
    require_extra("onnx", "onnx", "Writing an ONNX file")
    from subspan.exporting.graph import OnnxGraph
    from subspan.exporting.translation import build_outputs

    schema, steps = pipeline.input_schema, expand_steps(pipeline.model)
    graph = OnnxGraph(schema.n_features, schema.categories)
    outputs = build_outputs(pipeline.drop_decode_time_step(steps) or steps, graph.input)
    classes = [str(name) for name in steps[-1].classes_] if pipeline.is_classifier else None
    info: dict[str, Any] = {
        "features": schema.numeric_names,
        "categorical_features": list(schema.categories),
        "categories": [list(frequencies) for frequencies in schema.categories.values()],
        "image_shape": schema.image_shape,
        "classes": classes,
    }
    if (index := getattr(steps[-1], "positive_index_", None)) is not None and classes:
        info["positive"] = {"class": classes[index], "threshold": steps[-1].threshold_}
    metadata = {name: json.dumps(value) for name, value in info.items() if value}
    return graph.serialize_model(outputs, metadata, subspan.__version__)


def _serialize_projection_csv(pipeline: DatasetPipeline) -> bytes:
    """Serialize a single linear map as CSV: each feature's name, mean and coefficients."""
    steps = pipeline.numeric_steps or pipeline.transform_steps
    *leading, method = pipeline.drop_decode_time_step(steps) or steps
    if leading or not getattr(method, "is_plain_map", False) or method.kernel_:
        raise InvalidParameterError(
            "A CSV file holds one linear map, but this model has preprocessing steps, a kernel or "
            "an ensemble. Export it to a .onnx file."
        )
    header = ["feature", "mean", *(f"direction{i + 1}" for i in range(method.n_components_))]
    rows = np.column_stack([method.mean_, method.components_.T]).tolist()
    names = pipeline.get_feature_names(len(rows))
    return encode_csv([header, *([name, *row] for name, row in zip(names, rows, strict=True))])
