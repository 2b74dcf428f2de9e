"""Which columns of a transposed grid are samples, and which describe the features."""

import re
from collections import Counter

import numpy as np

from subspan.base.axis import MIN_AXIS_LENGTH
from subspan.core.arrays import Array
from subspan.data.dataset import Options, format_list
from subspan.data.matching import check_globs, find_indices, mask_digits, match_globs
from subspan.data.readers.raw_table import RawTable
from subspan.data.schema.axes import is_axis, is_out_of_range
from subspan.data.schema.body import take_cells
from subspan.data.schema.header import MAX_PROBES, Header
from subspan.data.schema.names import is_feature_metadata
from subspan.data.table import LayoutError, OptionChanges, Table
from subspan.data.table_schema import DESCRIPTOR
from subspan.exceptions import InvalidDataError
from subspan.utils.messages import format_parameter

NOT_SELECTED = "no option selects it"
MAX_SCALE_RATIO = 20  # between the median of a leading sample and that of the others
MAX_PROBED_FEATURES, MAX_SUGGESTED_COLUMNS = 2000, 6


def get_titles(header: Header) -> Array:
    """Return each column's name, or else its number."""
    names = header.cells[0] if len(header.rows) else [""] * header.cells.shape[1]
    return np.array([name or str(j + 1) for j, name in enumerate(names)], object)


def find_other_columns(
    raw: RawTable, header: Header, rows: Array, options: Options, requested: list[str]
) -> tuple[Array, dict[int, str]]:
    """Return the indices of the sample columns, and by index why each other column is none."""
    titles, indices = get_titles(header), np.arange(raw.values.shape[1])
    values = take_cells(raw.values, rows, indices)
    n_numbers, n_words = np.isfinite(values).sum(axis=0), np.isinf(values).sum(axis=0)
    is_text, is_empty = n_words > n_numbers, n_words + n_numbers == 0
    is_numeric, n_leading = ~is_text & ~is_empty, raw.n_index_columns
    for cells in header.cells:  # words under a sample's name or label are wrong cells
        forms = set(map(mask_digits, cells[is_numeric])) - {"", "0"}
        is_text[1:] &= np.array([mask_digits(cell) not in forms for cell in cells[1:]], bool)
        n_leading = max(n_leading, (cells != "").argmax())
    check_globs(raw.path, "columns", options.columns, titles)
    # A stored exclusion applies to new data, unless it is named like the new samples.
    stored = options.schema.skipped_columns if options.schema else {}
    forms = {mask_digits(title) for title in titles[is_numeric] if title not in stored}
    is_stored = [
        stored.get(title, NOT_SELECTED) != NOT_SELECTED and mask_digits(title) not in forms
        for title in titles
    ]
    masks = {
        "an option excludes it": match_globs([*options.exclude, *options.ids], titles),
        "it is text": is_text,
        NOT_SELECTED: ~match_globs(options.columns or ["*"], titles),
        DESCRIPTOR: (indices < n_leading) | is_stored,
    }
    reasons = {j: text for text, mask in reversed(masks.items()) for j in indices[mask].tolist()}
    is_used = ~is_empty | (header.cells != "").any(axis=0)
    samples = [j for j in indices[is_used].tolist() if j not in reasons]
    while samples:  # numeric columns at the left may name or describe the features too
        j, rest = samples[0], samples[1:MAX_PROBES]
        head = values[:MAX_PROBES][np.isfinite(values[:MAX_PROBES, j])]
        column, others = head[:, j], head[:, rest].T
        has_unique_title = mask_digits(titles[j]) not in map(mask_digits, titles[rest])
        is_named = has_unique_title and is_feature_metadata(titles[j])
        is_unlike = n_words[j] or (has_unique_title and is_out_of_range(column, others))
        is_index = find_indices(requested, header.cells[:, j]) or is_axis(column, others)
        if not (is_empty[j] or is_named or is_index or (is_unlike and j == is_empty.argmin())):
            return np.array(samples), {j: reasons[j] for j in sorted(reasons) if is_used[j]}
        reasons[samples.pop(0)] = "it is empty" if is_empty[j] else DESCRIPTOR
    raise InvalidDataError(f"{raw.path} has no column of numbers that could be a sample.")


def check_single_axis(table: Table, axis: Array, titles: Array) -> None:
    """Raise if a sample equals `axis`, the first column, as when each spectrum has its own axis."""
    if np.isfinite(axis).sum() < MIN_AXIS_LENGTH:
        return
    if len(copies := table.positions[(axis == table.X).all(axis=1)]):
        raise LayoutError(
            f"{table.path} repeats its first column in column {copies[0] + 1}, as if each sample "
            "had its own axis.",
            "Keep only the first of those.",
            [{"exclude": list(dict.fromkeys(titles[copies]))}],
        )


def find_doubtful_columns(table: Table, titles: Array) -> dict[int, str]:
    """Return the names, by position, of the samples that their scale or position sets apart."""
    if len(table.annotations) > 1 or len(table.X) < 4:  # a row of labels shows the samples
        return {}
    runs = np.cumsum(np.diff(table.positions, prepend=0) > 1)  # between text columns
    sizes = np.bincount(runs)
    X = np.abs(np.nan_to_num(table.X[:, :MAX_PROBED_FEATURES], posinf=0))
    scales = np.log([np.median(sample[sample > 0]) if sample.any() else 1 for sample in X])
    is_unlike = np.abs(scales - np.median(scales)) > np.log(MAX_SCALE_RATIO)
    is_doubtful = (sizes[runs] < sizes.max()) | np.logical_and.accumulate(is_unlike)
    return {j: titles[j] for j in table.positions[is_doubtful].tolist()}


def build_doubtful_columns_error(table: Table, titles: Array, options: Options) -> LayoutError:
    """Build the error for the table's doubtful columns, with selections that would omit them."""
    doubtful = list(table.doubtful_columns.values())
    alternatives: list[OptionChanges] = []
    if len(doubtful) <= MAX_SUGGESTED_COLUMNS:
        alternatives.append({"exclude": [*options.exclude, *doubtful]})
    # An export with several quantities for each sample prefixes its name with the quantity.
    prefixes = Counter(re.sub(r"[^ _.]*$", "", title) for title in titles[table.positions][::-1])
    alternatives += ({"columns": [f"{p}*"]} for p, count in prefixes.items() if p and count > 2)
    return LayoutError(
        f"{table.path} has columns that are unlike the other samples, and may describe the "
        f"features: {format_list(doubtful, 4)}.",
        f"Pass {format_parameter('columns')} or {format_parameter('exclude')}.",
        alternatives,
        f"If they are samples, pass {format_parameter('columns', '*')}.",
    )
