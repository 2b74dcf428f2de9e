"""`subspan predict`: classify a data set with a saved model."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from subspan.cli.dataset_reader import DatasetReader, add_reader_options
from subspan.cli.options import (
    DataArgument,
    GroupsOption,
    ModelArgument,
    ReportOption,
    format_command,
)
from subspan.cli.output_validation import (
    validate_distinct_outputs,
    validate_output_file,
    validate_output_report,
)
from subspan.cli.printing import print_result, print_tables, print_warning
from subspan.exceptions import InvalidParameterError
from subspan.utils.files import write_chunks
from subspan.utils.messages import NO_GROUPS
from subspan.utils.path_guard import register_inputs

MAX_PRINTED_SPECIMENS = 50


@add_reader_options
def predict_classes(
    model_path: ModelArgument,
    source: DataArgument,
    reader: DatasetReader,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .csv file.  [default: print CSV]")
    ] = None,
    reject: Annotated[
        float | None,
        Option(
            min=0,
            max=1,
            help="The fraction of known-class samples that may be rejected.  "
            "[default: 0.01; for a one-class model, its own]",
        ),
    ] = None,
    groups: GroupsOption = None,
    report: ReportOption = None,
) -> None:
    """Predict the class of each sample, with a classifier from subspan fit."""
    register_inputs([model_path, source])
    validate_output_file(output, ".csv")
    validate_output_report(report, "predictions.csv")
    validate_distinct_outputs(output, report)
    from subspan.reports.predictions import PredictionReport
    from subspan.serialization.dataset_pipeline import DatasetPipeline

    pipeline = DatasetPipeline.from_file(model_path)
    if not pipeline.is_classifier:
        raise InvalidParameterError(
            f"{model_path} is a projection, not a classifier. Use it with subspan transform, or "
            "make a classifier with subspan fit DATA --classify -o MODEL."
        )
    groups = None if groups == NO_GROUPS else groups
    data = reader.read_for_model(pipeline, source, groups=groups)
    predictions = PredictionReport.from_dataset(pipeline, data, reject)
    if report:
        settings = {"model_file": model_path.name, "command": format_command()}
        print_warning(f"Wrote {predictions.build_report(settings).write_to_path(report)}")
    if output is None:
        sys.stdout.buffer.writelines(predictions.iter_csv_chunks())
        print_warning(*predictions.format_summary())
    else:
        write_chunks(output, predictions.iter_csv_chunks())
        print_result(f"Wrote {output}: " + "\n".join(predictions.format_summary()))
        if (
            groups
            and len((table := predictions.build_specimen_table()).rows) <= MAX_PRINTED_SPECIMENS
        ):
            print_tables(table)
    print_warning(*predictions.collect_warnings())
