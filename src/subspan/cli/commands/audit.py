"""`subspan audit`: find label noise and outliers in a data set."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from subspan.cli.dataset_reader import DatasetReader, add_reader_options
from subspan.cli.options import (
    CsvOption,
    DataArgument,
    GroupsOption,
    JsonOption,
    PreprocessOption,
    ReportDirectoryOption,
)
from subspan.cli.output_validation import validate_output_directory, validate_output_figure
from subspan.cli.printing import print_json, print_result, print_tables, print_warning
from subspan.exceptions import InvalidParameterError


@add_reader_options
def audit_labels(
    source: DataArgument,
    reader: DatasetReader,
    groups: GroupsOption = None,
    preprocess: PreprocessOption = "",
    top: Annotated[
        int | None, Option(min=1, help="List this many suspect samples, flagged or not.")
    ] = None,
    sheet: Annotated[Path | None, Option(help="Draw the suspect images to this file.")] = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    output_directory: ReportDirectoryOption = None,
) -> None:
    """List the samples that are probably mislabeled, or are outliers."""
    validate_output_figure(sheet)
    validate_output_directory(output_directory, "suspects.csv")
    from subspan.base.feature_layout import apply_feature_layout
    from subspan.classification.label_audit import LabelAudit
    from subspan.data.id_groups import assign_id_groups
    from subspan.preprocessing.registry import preprocess_dataset
    from subspan.reports.audit import build_audit_report

    data, steps = reader.read_with_steps(source, preprocess, groups=groups)
    if sheet and not data.image_shape:
        raise InvalidParameterError("--sheet needs images, or an array file with --image-shape.")
    preprocessed = assign_id_groups(preprocess_dataset(steps, data))
    audit = apply_feature_layout(LabelAudit(), preprocessed.feature_layout)
    audit.fit(preprocessed.X, preprocessed.y, preprocessed.groups)
    report = build_audit_report(audit, data, preprocessed.notes, top)
    print_warning(*report.notes)
    if as_json:
        print_json(report.results)
    elif as_csv:
        sys.stdout.buffer.write(report.tables[0].to_csv())
    else:
        print_result(report.summary)
        if report.tables[0].rows:
            print_tables(report.tables[0])
    if sheet and (figures := report.figure_factory()):
        figures[0].save_file(sheet)
    elif sheet:
        print_warning(f"There is no suspect to draw, so {sheet} was not written.")
    if output_directory:
        print_warning(f"Wrote {report.write_files(output_directory)}")
