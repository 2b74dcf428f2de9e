"""From a grid with one row per sample to a `Table`."""

import re
from collections import Counter
from itertools import compress

import numpy as np

from subspan.base.axis import find_axes
from subspan.core.arrays import Array
from subspan.data.cell_values import SPREADSHEET_ERROR_REGEX
from subspan.data.dataset import Options, format_list
from subspan.data.matching import find_indices, match_globs, number_repeats
from subspan.data.readers.raw_table import RawTable
from subspan.data.schema.body import find_data_rows, take_cells
from subspan.data.schema.header import MAX_PROBES, PREVIEW_CELLS, Header, find_header
from subspan.data.schema.names import is_feature_heading, is_id_name, is_label_name
from subspan.data.table import TRANSPOSE, LayoutError, Table
from subspan.data.table_schema import NUMERIC_FEATURE, ColumnRole, TableSchema

# Words and integers in one column are categories or IDs, and not typos, within these limits.
MIN_WORD_FRACTION, MAX_MIXED_CATEGORIES = 0.2, 10


def build_row_table(
    raw: RawTable, options: Options, requested: list[str], all_text: bool = False
) -> Table:
    """Build the table of a grid whose rows are samples.

    The `requested` columns, or with `all_text` every column, are annotations, kept as written.
    """
    header, notes = find_header(raw, options, [*requested, *options.features], False), [*raw.notes]
    for row, cells in zip(header.rows[1:] + raw.first_row_number, header.cells[1:], strict=True):
        notes.append(f"Skipped row {row}, a header: {format_list(filter(None, cells), 3)}.")
    rows, blank_rows = find_data_rows(raw, header, notes)
    titles = _get_titles(raw, header, rows, options)
    columns = np.flatnonzero(titles != "")
    names, repeated_names = number_repeats(titles[columns].tolist())
    roles = _get_initial_roles(raw, rows, columns, names, requested, options)
    is_text = np.array([all_text or role is not NUMERIC_FEATURE for role in roles], bool)
    text = raw.read_text(rows, columns[is_text])
    if len(blank_rows) and not (options.is_training or any(len(set(c)) == len(c) for c in text.T)):
        rows = np.union1d(rows, blank_rows)  # without IDs, only its position identifies a result
        text = raw.read_text(rows, columns[is_text])

    def describe_cell(row: int, name: str) -> tuple[str, str]:
        """Return the location and the text of the cell in that `row` of the column `name`."""
        text = raw.read_text(np.array([row]), columns[[names.index(name)]]).item()
        return f"row {row + raw.first_row_number}, column {name!r}", text

    previews = header.cells[:, :PREVIEW_CELLS].tolist()
    return Table(
        raw.path,
        take_cells(raw.values, rows, columns[~is_text]),
        list(compress(names, ~is_text)),
        dict(zip(compress(names, is_text), text.T, strict=True)),
        notes,
        TableSchema(dict(zip(names, roles, strict=True)), header_rows=previews),
        rows,
        describe_cell,
        repeated_names,
        _find_transposition_evidence(header),
    )


def _get_titles(raw: RawTable, header: Header, rows: Array, options: Options) -> Array:
    """Return each column's name, or "" if it is blank. Raise if the names are unusable."""
    is_filled = ~np.isnan(np.fmax.reduce(raw.values[rows[0] : rows[-1] + 1]))
    if not len(header.rows):
        if len(options.expected_names or ()) == len(is_filled):  # a model's features, and no label
            return np.array(options.expected_names, object)
        return np.array(
            [str(j + 1) if filled else "" for j, filled in enumerate(is_filled)], object
        )
    titles = header.cells[0].copy()
    for j in np.flatnonzero(is_filled & (titles == "")):
        fallback = f"column {j + 1}" if is_filled[:j].any() else "index"
        titles[j] = next(filter(None, header.cells[1:, j]), fallback)
        is_handled = (
            options.columns
            or options.expected_names
            or match_globs([*options.exclude, *options.ids], [fallback])[0]
        )
        if titles[j] == f"column {j + 1}" and not is_handled:
            row = rows[np.isnan(raw.values[rows, j]).argmin()] + raw.first_row_number
            raise LayoutError(
                f"Column {j + 1} of {raw.path} has no name, but has a value in row {row}. Name it.",
                alternatives=[TRANSPOSE, {"exclude": [*options.exclude, "column [0-9]*"]}],
            )
    counts = Counter(filter(None, titles))
    repeated = [name for name, count in counts.items() if count > 1]
    is_mostly_repeated = 2 * sum(map(counts.__getitem__, repeated)) > counts.total()
    if find_indices([options.label or ""], repeated) or (
        is_mostly_repeated and not options.columns
    ):
        cause = f"{raw.path} has more than one column named {format_list(repeated)}."
        raise LayoutError(cause, "Rename them.", [TRANSPOSE])
    return titles


def _get_initial_roles(
    raw: RawTable,
    rows: Array,
    columns: Array,
    names: list[str],
    requested: list[str],
    options: Options,
) -> list[ColumnRole]:
    """Return whether each column is a numeric feature, text, or an ID by its name or format."""
    if options.expected_names is not None and options.long is None:
        roles = [ColumnRole("id", "the model does not use it")] * len(names)
        indices = find_indices(options.expected_names, names)
        if len(indices) < len(names) and find_axes(options.expected_names):  # it may be resampled
            grid = {index for axis in find_axes(names) for index in axis.indices.tolist()}
            indices |= grid - find_indices(requested, names)
        for index in indices:
            roles[index] = NUMERIC_FEATURE
        return roles
    roles = [NUMERIC_FEATURE] * len(names)
    has_words = np.isinf(raw.values[rows[0] : rows[-1] + 1]).any(axis=0)[columns]
    is_padded = any(
        re.fullmatch(r"0\d+", c) for c in raw.read_text(rows[:MAX_PROBES], columns[:1]).flat
    )
    feature_indices = find_indices(options.features, names)
    requested_indices = find_indices(requested, names) - feature_indices
    for index, name in enumerate(names):
        may_be_id = index not in feature_indices
        if may_be_id and (
            is_id_name(name.removesuffix(".1")) or (options.label is None and is_label_name(name))
        ):
            roles[index] = ColumnRole("id", "its name is that of an ID or a label")
        elif may_be_id and (columns[index] < raw.n_index_columns or (index == 0 and is_padded)):
            roles[index] = ColumnRole("id", "it is an index")
        elif has_words[index] and _is_text_column(raw, rows, columns[index], not may_be_id):
            roles[index] = ColumnRole("categorical", "it is text")
        elif index in requested_indices:
            roles[index] = ColumnRole("id", "it is a key")
    return roles


def _is_text_column(raw: RawTable, rows: Array, column: int, is_requested: bool) -> bool:
    """Return whether a column has text, and not measurements with some wrong cells."""
    values = raw.values[rows, column]
    word_rows, numbers = rows[np.isinf(values)], values[np.isfinite(values)]
    if is_requested and len(np.unique(numbers)) <= 2 * MAX_MIXED_CATEGORIES:
        return True
    if len(word_rows) <= MIN_WORD_FRACTION * (len(word_rows) + len(numbers)) or (numbers % 1).any():
        return False
    words = set(raw.read_text(word_rows[: MAX_PROBES**2], np.array([column])).flat)
    is_categorical = len(words) + len(np.unique(numbers)) <= MAX_MIXED_CATEGORIES
    is_text = not len(numbers) or is_categorical or len(words) > MAX_MIXED_CATEGORIES
    return is_text and not any(map(SPREADSHEET_ERROR_REGEX.fullmatch, words))


def _find_transposition_evidence(header: Header) -> str | None:
    """Return a clause that says why the samples may be columns, or None."""
    for cells in ([*filter(None, row[1:])] for row in header.cells[1:]):
        if 1 < len(set(cells)) <= len(cells) / 2:
            return "a header row looks like labels"
    corner = next(filter(None, header.cells[:1].flat), "")
    return f"its column {corner!r} seems to name features" if is_feature_heading(corner) else None
