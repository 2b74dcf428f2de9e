"""The output of `subspan predict`: predictions by sample and specimen, and their report."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from subspan.classification.threshold import find_class_indices
from subspan.core.arrays import Array, ArrayLike, subsample_evenly
from subspan.core.labels import split_indices_by_label
from subspan.core.matrix.dispatch import to_numpy
from subspan.data.dataset import Dataset
from subspan.data.labels import make_label_array
from subspan.evaluation.batch_shift import MAX_BATCH_SAMPLES, MIN_BATCH_SPECIMENS, BatchShift
from subspan.reports.batch_shift import BatchShiftSummary
from subspan.reports.coordinates import (
    format_missing_summary,
    get_passthrough_columns,
    iter_csv_chunks,
)
from subspan.reports.prediction_table import PredictionTable
from subspan.reports.report import Report, ReportSection
from subspan.reports.settings import describe_pipeline
from subspan.reports.tables import PValue, ReportTable
from subspan.serialization.dataset_pipeline import DatasetPipeline
from subspan.serialization.missing_values import MissingValues
from subspan.utils.messages import format_parameter

DEFAULT_REJECT = 0.01
MAX_REPORT_ROWS = 100  # of the page's table of predictions


@dataclass
class PredictionReport:
    """The predictions for a data set, by sample and, if it has groups, pooled by specimen.

    Attributes:
        features: The non-empty samples of `data` after preprocessing.
    """

    pipeline: DatasetPipeline
    data: Dataset
    features: ArrayLike
    per_sample: PredictionTable
    missing: MissingValues

    @staticmethod
    def from_dataset(
        pipeline: DatasetPipeline, data: Dataset, reject: float | None
    ) -> PredictionReport:
        """Classify `data`, with the status "unknown" for a p-value below `reject`, if given."""
        model, table_class, default = pipeline.final_estimator, PredictionTable, DEFAULT_REJECT
        if hasattr(model, "predict_p_values"):
            from subspan.reports.one_class import MembershipTable  # deferred, as it imports fits

            table_class, default = MembershipTable, model.reject
        reject = default if reject is None else reject
        X, missing = pipeline.preprocess(data)
        outputs = pipeline.predict_with_p_values(X, missing)
        table = table_class(model, *outputs, reject, missing.incomplete_mask)
        return PredictionReport(pipeline, data, X, table, missing)

    @cached_property
    def _specimen_codes(self) -> Array:
        """Each sample's group code, in order of appearance. An empty group label is a singleton."""
        if self.data.groups is None:
            return np.arange(self.data.X.shape[0])
        groups, codes = np.asarray(self.data.groups).tolist(), dict[object, int]()
        keys = [(i,) if group == "" else group for i, group in enumerate(groups)]
        return np.array([codes.setdefault(key, len(codes)) for key in keys])

    @cached_property
    def _per_specimen(self) -> PredictionTable:
        """The pooled prediction for each specimen."""
        if self.data.groups is None:
            return self.per_sample
        return self.per_sample.pool_groups(split_indices_by_label(self._specimen_codes))

    @cached_property
    def _performance(self) -> ReportSection | None:
        """The scores of the samples that have labels, if any do."""
        y = self.data.y
        return None if y is None else self.per_sample.score_labels(y, self._specimen_codes)

    @cached_property
    def batch_shift(self) -> BatchShiftSummary:
        """The evidence on whether the samples have shifted from the training data.

        Incomplete samples do not count. Nor do those labeled as another class, unless all are.
        """
        mask, schema = ~self.missing.incomplete_mask, self.pipeline.input_schema
        if (y := self.data.y) is not None:
            is_known = find_class_indices(y, self.per_sample.model.classes_) >= 0
            mask &= is_known | (y.astype(object) == "") | ~is_known.any()
        p_values = self._per_specimen.p_values[np.unique(self._specimen_codes[mask])]
        shifts, limit, mean_range = np.zeros(0), np.inf, schema.class_mean_range
        if mean_range and len(p_values) >= MIN_BATCH_SPECIMENS:
            indices = np.flatnonzero(mask[~self.missing.empty_mask])
            X = to_numpy(self.features[subsample_evenly(indices, MAX_BATCH_SAMPLES)])
            shifts = mean_range.compute_shifts(X, np.asarray(schema.feature_stds))
            limit = mean_range.compute_limit(len(p_values))
        names = self.pipeline.get_feature_names(len(shifts))
        if len(shifts) and len(panel := getattr(self.per_sample.model, "panel_", ())):
            shifts, names = shifts[panel], [names[i] for i in panel]
        return BatchShiftSummary(BatchShift(p_values, shifts, limit), names)

    def collect_warnings(self) -> list[str]:
        """Return the warnings of a batch shift, and of replicates that count as specimens."""
        notes, table = self.batch_shift.format_lines(), self.pipeline.input_schema.table
        if table and self.data.groups is None and (notes or self._performance):
            notes += [
                f"Samples share a value of {name!r}, which grouped the training samples. If they "
                f"are replicates, pass {format_parameter('groups', name)}: the intervals and the "
                "test for a batch shift otherwise count each sample as a specimen."
                for name, values in self.data.ids.items()
                if name in table.get_names("groups") and len(np.unique(values)) < len(values)
            ]
        return notes

    def iter_csv_chunks(self) -> Iterator[bytes]:
        """Yield the bytes of a CSV file with each sample's IDs, prediction and class scores."""
        columns = self.per_sample.build_columns()
        if self.pipeline.can_impute:
            columns["imputed"] = self.missing.imputed_counts
        if self.data.groups is not None:
            for name, column in self._per_specimen.build_columns().items():
                columns[f"group_{name}"] = column[self._specimen_codes]
        names = self.per_sample.class_column_names
        columns = get_passthrough_columns(self.data, [*columns, *names]) | columns
        return iter_csv_chunks(columns, self.per_sample.class_scores, names)

    def format_summary(self) -> list[str]:
        """Format the summary lines for the samples, and then those for any specimens."""
        lines = self.per_sample.format_summary("samples", y := self.data.y)
        lines += self._performance.format_lines() if self._performance else []
        lines += format_missing_summary(self.missing)
        if self.data.groups is None:
            return lines
        if y is not None:  # a specimen has a label only if all its samples have that label
            label_sets = [np.unique(y[i]) for i in split_indices_by_label(self._specimen_codes)]
            y = make_label_array(str(s[0]) if len(s) == 1 else "" for s in label_sets)
        return lines + self._per_specimen.format_summary("specimens", y)

    def build_specimen_table(self) -> ReportTable:
        """Build a table with each specimen's name, sample count and pooled prediction."""
        _, first, counts = np.unique(self._specimen_codes, return_index=True, return_counts=True)
        columns = {"Specimen": np.asarray(self.data.groups)[first], "Rows": counts}
        return _build_listing("specimens", columns, self._per_specimen)

    def build_report(self, settings: dict[str, Any]) -> Report:
        """Build the report of the predictions, their scores and any shift, with `settings`."""
        data, table = self.data, self.per_sample
        sections = [section for section in (self.batch_shift, self._performance) if section]
        results = {"samples": len(table.p_values), "unknown": int(table.is_unknown.sum())}
        for section in sections:
            results |= section.to_dict()
        listing = self._build_sample_table() if data.groups is None else self.build_specimen_table()
        if len(listing.rows) > MAX_REPORT_ROWS:
            note = f"The first {MAX_REPORT_ROWS} only. The CSV output has all the predictions."
            listing = replace(listing, rows=listing.rows[:MAX_REPORT_ROWS], note=note)
        inputs = {"data": data.name, "reject": table.reject_threshold}
        return Report(
            f"Predictions for {data.name}",
            "\n".join(self.format_summary()),
            results,
            [*(item for section in sections for item in section.build_tables()), listing],
            lambda: (
                [figure for section in sections for figure in section.build_figures()]
                + table.build_figures(self.features, data.y)
            ),
            self.collect_warnings() + data.notes,
            inputs | describe_pipeline(self.pipeline) | settings,
            lambda: {"predictions.csv": b"".join(self.iter_csv_chunks())},
        )

    def _build_sample_table(self) -> ReportTable:
        """Build a table with each sample's index, first ID, label and prediction."""
        data = replace(self.data, ids=dict([*self.data.ids.items()][:1]))
        inputs = get_passthrough_columns(data, ["Row", *self.per_sample.column_titles])
        return _build_listing("samples", {"Row": self._specimen_codes} | inputs, self.per_sample)


def _build_listing(name: str, inputs: dict[str, Array], table: PredictionTable) -> ReportTable:
    """Build the report table `name` from the columns `inputs` and the predictions in `table`."""
    outputs = {key: column.tolist() for key, column in table.build_columns().items()}
    outputs["p_value"] = [p and PValue(p) for p in outputs["p_value"]]
    rows = list(
        zip(*(column.tolist() for column in inputs.values()), *outputs.values(), strict=True)
    )
    return ReportTable(name, name.title(), [*inputs, *table.column_titles], rows)
