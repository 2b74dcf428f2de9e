"""The warning, table and figures about a batch that has shifted from the training data."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from subspan.core.arrays import Array
from subspan.data.dataset import format_list
from subspan.evaluation import plots
from subspan.evaluation.batch_shift import ATYPICAL_P_VALUE, BatchShift
from subspan.reports.figures import ReportFigure
from subspan.reports.tables import ReportTable

MAX_LISTED_FEATURES = 15
SHIFT_HINT = (
    "Unless these samples really are of a new kind, the instrument, the units or the sample "
    "preparation has changed, and the predictions are unreliable. Measure some labeled samples "
    "with this batch, and fit again on both tables: subspan fit OLD NEW. A change of scale or "
    "baseline may need only --preprocess pqn or snv."
)


@dataclass
class BatchShiftSummary:
    """A `BatchShift`, with the names of the features that the classifier receives."""

    shift: BatchShift
    feature_names: list[str]

    @cached_property
    def _largest(self) -> tuple[list[str], Array]:
        """The names and the shifts of the features that moved most, if the batch has shifted."""
        shifts = self.shift.shifts
        order = np.argsort(-np.abs(shifts), kind="stable")[:MAX_LISTED_FEATURES]
        order = order[(shifts[order] != 0) & self.shift.is_detected]
        return [self.feature_names[i] for i in order], shifts[order]

    def format_lines(self) -> list[str]:
        """Format the warning of a shifted batch, with its evidence and a hint; or nothing."""
        if not (shift := self.shift).is_detected:
            return []
        parts = ["The whole batch has shifted from the training data."]
        if shift.is_mostly_atypical:
            parts.append(
                f"{shift.n_atypical:,} of {len(shift.p_values):,} have a p-value below "
                f"{ATYPICAL_P_VALUE}, where {ATYPICAL_P_VALUE:.0%} would be expected."
            )
        if count := shift.n_shifted_features:
            parts.append(f"{count:,} of the {len(shift.shifts):,} features moved significantly.")
        items = [f"{name} ({x:+.1f})" for name, x in zip(*self._largest, strict=True)]
        if largest := format_list(items[: min(count or 5, 5)]):
            parts.append(f"The largest shifts, in standard deviations: {largest}.")
        return [" ".join([*parts, SHIFT_HINT])]

    def to_dict(self) -> dict[str, Any]:
        """Return the verdict and each significant shift, as a JSON-serializable dict."""
        shifts, limit = self.shift.shifts, self.shift.limit
        indices = np.flatnonzero(np.abs(shifts) > limit)
        return {
            "batch_shift": self.shift.is_detected,
            "shifted_features": {self.feature_names[i]: float(shifts[i]) for i in indices},
        }

    def build_tables(self) -> list[ReportTable]:
        """Build the table of the largest shifts, if the batch has shifted."""
        names, shifts = self._largest
        rows = list(zip(names, shifts.tolist(), strict=True))
        note = (
            "The distance of the batch from the nearest class mean of the training data, in "
            f"standard deviations and after preprocessing. From {self.shift.limit:.2f}, it is "
            "significant."
        )
        return [ReportTable("shifts", "Largest shifts", ["Feature", "Shift"], rows, note)] * bool(
            rows
        )

    def build_figures(self) -> list[ReportFigure]:
        """Build the plot of the largest shifts, if the batch has shifted."""
        draw = partial(plots.plot_shifts, *self._largest, self.shift.limit)
        caption = "A shift beyond a dashed line is significant."
        return [ReportFigure("shifts", "Largest shifts", draw, caption)] if self._largest[0] else []
