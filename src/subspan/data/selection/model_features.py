"""Selecting a fitted model's features from a new table, by name or by wavelength."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from subspan.base.resampling import ModelAxis, Resampler
from subspan.core.matrix.dispatch import to_numpy
from subspan.data.dataset import Dataset, Options, format_list
from subspan.data.matching import find_name, match_names
from subspan.data.missing import MIN_SAMPLES_FOR_EMPTY_COLUMN
from subspan.data.table import TRANSPOSE, LayoutError, Table
from subspan.data.table_schema import ColumnRole
from subspan.exceptions import InvalidDataError, InvalidParameterError
from subspan.utils.messages import format_parameter


def select_model_features(table: Table, options: Options) -> Resampler | None:
    """Reduce the features to those in `options.expected` and `options.schema`, named as there.

    If the table has another grid than the model's axis, its columns replace those of the axis, and
    the result is the argument of `resample_features`.
    """
    expected = options.required_names
    indices = match_names(expected, table.feature_names)
    if options.long and 0 < (n_absent := int(np.sum(indices < 0))) < len(expected) / 2:
        # A long table has no row for a feature that was not measured.
        table.X = np.pad(table.X, [(0, 0), (0, n_absent)], constant_values=np.nan)
        table.feature_names = [*table.feature_names, *compress(expected, indices < 0)]
        indices = match_names(expected, table.feature_names)
    resampler = _match_axis(table, options, list(compress(expected, indices < 0)))
    if resampler:
        on_axis = set(resampler.output_names)
        expected = [*resampler.input_names, *(name for name in expected if name not in on_axis)]
        indices = match_names(expected, table.feature_names)
    categories = options.schema.categories if options.schema else {}
    text_columns = {name: find_name(name, table.annotations) for name in categories}
    absent = [expected[i] for i in np.flatnonzero(indices < 0)]
    if absent := absent + [name for name, column in text_columns.items() if column is None]:
        raise LayoutError(
            f"{table.path} lacks columns that the model needs: {format_list(absent)}.",
            alternatives=[TRANSPOSE, {"no_header": True}],
        )
    if unknown := [
        name for name in options.features if not find_name(name, [*expected, *categories])
    ]:
        raise InvalidParameterError(
            f"{format_parameter('features')} cannot add {format_list(unknown)} to a fitted model."
        )
    table.keep_features(indices.tolist())
    # Only their order tells features of one name apart, so it must be that of the training data.
    repeated = sorted(table.repeated_names.intersection(table.feature_names))
    known = {*expected, *options.unused, *(options.schema.columns if options.schema else ())}
    if repeated and ((np.diff(indices) < 0).any() or {f"{name}.1" for name in repeated} - known):
        raise InvalidDataError(
            f"{table.path} has more than one feature named {format_list(repeated, 4)}, and its "
            "features are not those of the training data in their order, so the match is "
            "ambiguous. Give each feature its own name."
        )
    describe_cell, titles = (
        table.describe_cell,
        dict(zip(expected, table.feature_names, strict=True)),
    )
    table.describe_cell = lambda position, name: describe_cell(position, titles.get(name, name))
    table.feature_names = expected
    for name, column in text_columns.items():
        table.annotations[name] = table.annotations.pop(column or name)
        table.schema.columns[name] = ColumnRole("categorical", "the model uses it")
    for name, cells in table.get_categorical_columns().items():
        if (
            len(cells) >= MIN_SAMPLES_FOR_EMPTY_COLUMN
            and not any(cells)
            and "" not in categories[name]
        ):
            raise InvalidDataError(
                f"{table.path} has no values for {name!r}, which the model needs."
            )
    return resampler


def _match_axis(table: Table, options: Options, absent: list[str]) -> Resampler | None:
    """Return the map from the table's grid to the model's axis, if `absent` names are on that."""
    axis = absent and (options.axis or ModelAxis.from_names(options.required_names))
    if not axis or set(axis.names).isdisjoint(absent):
        return None
    try:
        return axis.match_grid(table.feature_names)
    except InvalidDataError as error:
        cause = f"{table.path} lacks columns that the model needs: {format_list(absent, 3)}."
        raise LayoutError(f"{cause} {error}") from None


def resample_features(data: Dataset, resampler: Resampler, expected: Sequence[str]) -> None:
    """Replace, in place, the leading features of `data` by those on the model's axis."""
    n_inputs, X = len(resampler.input_names), to_numpy(data.X)
    names = [*resampler.output_names, *(data.feature_names or [])[n_inputs:]]
    X = np.hstack([resampler.transform(X[:, :n_inputs]), X[:, n_inputs:]])
    index_by_name = {name: index for index, name in enumerate(names)}
    data.feature_names = [*expected, *names[len(expected) :]]  # which end with any indicators
    data.X = X[:, [index_by_name[name] for name in data.feature_names]]
    if resampler.note:
        data.notes.append(f"{data.name}: {resampler.note}")
