"""`subspan export`: convert a saved model to ONNX or CSV."""

from pathlib import Path
from typing import Annotated

from typer import Option

from subspan.cli.options import ModelArgument
from subspan.cli.output_validation import validate_output_file
from subspan.cli.printing import print_result, warn_if_private
from subspan.utils.path_guard import register_inputs


def export_model(
    model_path: ModelArgument,
    output: Annotated[
        Path, Option("--output", "-o", help="A .onnx file, or a .csv file for a linear map.")
    ],
) -> None:
    """Export a model as ONNX or CSV, for use in other programs."""
    register_inputs([model_path])
    validate_output_file(output)
    from subspan.exporting import export
    from subspan.serialization.dataset_pipeline import DatasetPipeline

    pipeline = DatasetPipeline.from_file(model_path)
    export(pipeline, output)
    print_result(f"Wrote {output}.")
    if output.suffix.lower() == ".onnx":
        warn_if_private(pipeline.model)
