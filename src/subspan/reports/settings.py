"""The description of a fitted pipeline, for the settings of a report."""

from typing import Any

import numpy as np

from subspan.evaluation.catalog import describe_method
from subspan.serialization.dataset_pipeline import DatasetPipeline

MAX_PARAMETER_VALUES = 4  # a longer parameter, such as a list of wavelengths, is data


def describe_pipeline(pipeline: DatasetPipeline) -> dict[str, str]:
    """Return the preprocessing steps with all their parameters, and the model."""
    steps = [
        f"{type(step).__name__}({', '.join(_format_parameters(step.get_params(deep=False)))})"
        for step in pipeline.numeric_steps[:-1]
    ]
    return {
        "preprocessing": ", then ".join(steps) or "none",
        "model": describe_method(pipeline.final_estimator),
    }


def _format_parameters(parameters: dict[str, Any]) -> list[str]:
    """Format the `parameters` that are set as name=value, except for long arrays."""
    return [
        f"{name}={value!r}"
        for name, value in parameters.items()
        if value is not None and np.size(value) <= MAX_PARAMETER_VALUES
    ]
