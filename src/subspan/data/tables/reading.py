"""The stages of reading tables: cells, layout, selection, and roles."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from subspan.data import limits
from subspan.data.dataset import Dataset, Options
from subspan.data.matching import find_name, number_repeats, require_name
from subspan.data.readers.formats import read_file
from subspan.data.readers.raw_table import RawTable
from subspan.data.schema import metadata
from subspan.data.schema.long_format import check_not_long
from subspan.data.schema.samples_in_columns import build_column_table
from subspan.data.schema.samples_in_rows import build_row_table
from subspan.data.selection.columns import select_variables
from subspan.data.selection.concatenation import concatenate_tables
from subspan.data.selection.conditions import parse_condition, select_samples
from subspan.data.selection.labels import add_listed_labels, add_pattern_labels
from subspan.data.selection.model_features import resample_features, select_model_features
from subspan.data.selection.pivot import parse_long_option, pivot_table
from subspan.data.sources import is_file_reference
from subspan.data.table import LayoutError, Table
from subspan.data.table_schema import ANNOTATION, NUMERIC_FEATURE
from subspan.data.tables import side_files
from subspan.data.tables.alternatives import format_suggestions
from subspan.data.tables.assembly import build_dataset
from subspan.data.tables.stored_layout import list_attempts
from subspan.exceptions import InvalidDataError, InvalidParameterError
from subspan.utils.messages import format_parameter

type FileReader = Callable[[Path, Options], RawTable | Table]


def read_tables(paths: Sequence[Path], options: Options) -> Dataset:
    """Read tables with the same columns as one dataset. An error suggests options that work."""
    grids: dict[tuple[object, ...], RawTable] = {}

    def read_cached(path: Path, options: Options) -> RawTable | Table:
        """Read a file, and parse a grid only once for all the options that are tried on it."""
        key = path, options.key, options.metadata_key, options.decimal
        if isinstance(content := grids.get(key) or read_file(path, options), RawTable):
            grids[key] = content
            return content.mark_missing(options.na_values)
        return content

    if options.header_rows == 0:
        options = replace(options, no_header=True)
    errors = []
    for attempt in list_attempts(paths[0], options):
        try:
            return _read_dataset(paths, attempt, read_cached)
        except LayoutError as error:
            errors.append((error, attempt))
    # The error to report is that of the training data's layout, if there is one.
    error_and_options = errors[max(len(errors) - 2, 0)]
    read = partial(_read_dataset, paths, read=read_cached)
    raise InvalidDataError(format_suggestions(*error_and_options, read))


def _read_dataset(paths: Sequence[Path], options: Options, read: FileReader) -> Dataset:
    """Read the tables at `paths` with exactly these `options`, or raise `LayoutError`."""
    sheet = side_files.read_sheet(Path(options.metadata), options) if options.metadata else None
    requested, conditions = _list_requested_names(sheet, options), list(options.where)
    table = concatenate_tables([_build_table(read(p, options), options, requested) for p in paths])
    if options.long:
        conditions = select_samples(table, conditions)
        table = pivot_table(table, options)
    names = [*table.annotations, *(sheet.annotations if sheet else ())]
    if is_file_reference(options.label) and find_name(options.label, names) is None:
        path, options = Path(options.label or ""), replace(options, label=Dataset.label_name)
        if (labels := side_files.read_labels(path, options, [len(table.positions)])) is not None:
            add_listed_labels(table, labels, path)
        elif sheet is None:
            return _read_dataset(paths, replace(options, label=None, metadata=str(path)), read)
        else:
            raise InvalidDataError(f"{path} must have one label on each line, and nothing else.")
    sheet_names = metadata.join_sheet(table, sheet, options) if sheet else []
    if options.pattern:
        add_pattern_labels(table, options.pattern, options.is_training)
        options = replace(options, label=options.label or Dataset.label_name)
    for condition in select_samples(table, conditions):
        require_name(table, parse_condition(condition)[0], "where")
    resampler = None
    if options.expected_names is None:
        select_variables(table, options)
    else:
        resampler = select_model_features(table, options)
    if options.expected is None and not (options.long or options.samples):
        check_not_long(table, options.label)
    data = build_dataset(table, sheet_names, options)
    if resampler:
        resample_features(data, resampler, options.required_names)
    return data


def _list_requested_names(sheet: Table | None, options: Options) -> list[str]:
    """Return the names that options give to variables, whose cells are then kept as text."""
    names = [options.label, options.groups, options.join, *options.ids]
    names += metadata.get_key_names(sheet) if sheet else []
    names += options.schema.categories if options.schema else []
    names += [n for key in parse_long_option(options.long)[:2] for n in key] if options.long else []
    return list(dict.fromkeys(filter(None, names)))


def _build_table(content: RawTable | Table, options: Options, requested: list[str]) -> Table:
    """Lay out a file's `content` with one row per sample, and give its variables initial roles."""
    if isinstance(table := content, Table):
        table.feature_names, table.repeated_names = number_repeats(table.feature_names)
        table.schema.columns.update(dict.fromkeys(table.annotations, ANNOTATION))
        table.schema.columns.update(dict.fromkeys(table.feature_names, NUMERIC_FEATURE))
    elif table.is_transposed and options.samples == "rows":
        raise InvalidParameterError(
            f"{format_parameter('samples', 'rows')} does not apply to {table.path}, whose format "
            "has the samples in columns."
        )
    elif table.is_transposed or options.samples == "columns":
        table = build_column_table(table, options, requested)
    else:
        table = build_row_table(table, options, requested)
    limits.check_row_count(table.path, len(table.positions))
    return table
