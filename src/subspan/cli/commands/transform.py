"""`subspan transform`: project a data set with a saved model."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from subspan.cli.dataset_reader import DatasetReader, add_reader_options
from subspan.cli.options import DataArgument, ModelArgument, PlotOption, TopFeaturesOption
from subspan.cli.output_validation import validate_output_figure, validate_output_file
from subspan.cli.printing import print_result, print_tables, print_warning
from subspan.exceptions import InvalidParameterError
from subspan.utils.files import write_chunks
from subspan.utils.path_guard import register_inputs


@add_reader_options
def transform_dataset(
    model_path: ModelArgument,
    source: DataArgument,
    reader: DatasetReader,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .csv or .npy file.  [default: print CSV]")
    ] = None,
    plot: PlotOption = None,
    top: TopFeaturesOption = 5,
) -> None:
    """Project a data set with a saved model."""
    register_inputs([model_path, source])
    validate_output_file(output, ".csv", ".npy")
    validate_output_figure(plot)
    from subspan.reports.coordinates import (
        format_missing_summary,
        iter_coordinates_csv,
        iter_npy_chunks,
    )
    from subspan.reports.projection import build_class_figure, build_top_features_table
    from subspan.serialization.dataset_pipeline import DatasetPipeline

    pipeline = DatasetPipeline.from_file(model_path)
    if not hasattr(pipeline.transform_steps[-1], "transform"):
        raise InvalidParameterError(
            f"{model_path} is a classifier with no projection "
            f"({type(pipeline.final_estimator).__name__}). Use it with subspan predict."
        )
    data = reader.read_for_model(pipeline, source)
    Z, missing = pipeline.transform(data)
    csv_chunks = iter_coordinates_csv(
        Z, data, missing.imputed_counts if pipeline.can_impute else None
    )
    print_warning(*format_missing_summary(missing))
    if plot:
        build_class_figure(pipeline, Z, data).save_file(plot)
    if output is None:
        sys.stdout.buffer.writelines(csv_chunks)
        return
    is_npy = output.suffix.lower() == ".npy"
    write_chunks(output, iter_npy_chunks(Z) if is_npy else csv_chunks)
    print_result(f"Wrote {output}: {Z.shape[0]:,} samples of {Z.shape[1]:,} coordinates.\n")
    if top and (table := build_top_features_table(pipeline, top)):
        print_tables(table)
