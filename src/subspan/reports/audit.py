"""The report of a label audit: samples that seem mislabeled, or are outliers."""

from typing import Any

import numpy as np

from subspan.classification.label_audit import LabelAudit
from subspan.core.arrays import Array
from subspan.data.dataset import Dataset
from subspan.reports.figures import ReportFigure, build_image_grid
from subspan.reports.report import Report
from subspan.reports.tables import ReportTable
from subspan.utils.messages import format_parameter

MAX_IMAGES = 80


def build_audit_report(
    model: LabelAudit, data: Dataset, notes: list[str], top_k: int | None = None
) -> Report:
    """Build a report of the flagged samples, or the `top_k` most suspect, by descending score."""
    y, n_flagged = np.asarray(data.y), int(model.outliers_.sum())
    order = np.argsort(-model.outlier_scores_, kind="stable")[: top_k or n_flagged].tolist()
    fields = {
        "label": y,
        "likelier_label": model.likelier_labels_,
        "score": model.outlier_scores_,
        "flagged": model.outliers_,
        "apart": model.apart_,
    }
    suspects = [{"row": i, **_take_row(fields, i), "ids": _take_row(data.ids, i)} for i in order]
    findings = np.select([model.apart_, model.outliers_], ["stands apart", "wrong label"], "")
    cells = *data.ids.values(), y, model.likelier_labels_, model.outlier_scores_, findings
    rows = [[i, *(column.item(i) for column in cells)] for i in order]
    columns = ["Row", *data.ids, "Label", "Likelier", "Score", "Finding"]
    note = (
        "Row is the sample's index, from 0. A score is the probability that the label is wrong, or "
        "an outlier score. Scores of 0.5 or more are flagged."
    )
    table = ReportTable("suspects", "Suspects", columns, rows, note)

    def build_figures() -> list[ReportFigure]:
        """Build a grid of the most suspect images, if the samples are images."""
        if not (data.image_shape and (indices := order[:MAX_IMAGES])):
            return []
        images = [data.picture(data.X[i]) for i in indices]
        template = "sample {row}\nlabel: {label}\nlikelier: {likelier_label}"
        captions = list(map(template.format_map, suspects[:MAX_IMAGES]))
        caption = f"The first {len(images)} suspects."
        return [build_image_grid("suspects", "Contact sheet", caption, images, captions)]

    summary = (
        f"{n_flagged:,} of {len(y):,} samples seem mislabeled or are outliers. The expected "
        f"number of wrong labels is {model.n_wrong_:,.0f}, counting each doubtful one in part."
    )
    if n_skipped := int(np.sum(~model.judged_)):
        summary += f" {n_skipped:,} could not be judged, having no other specimen in their class."
    if not (n_flagged or top_k):
        summary += f" To list the highest scores anyway, pass {format_parameter('top', 10)}."
    results = {
        "samples": len(y),
        "flagged": n_flagged,
        "estimated_wrong": model.n_wrong_,
        "not_judged": n_skipped,
        "suspects": suspects,
    }
    return Report(f"Audit of {data.name}", summary, results, [table], build_figures, notes)


def _take_row(columns: dict[str, Array], index: int) -> dict[str, Any]:
    """Return the value at `index` of each named column, as a Python scalar."""
    return {name: column.item(index) for name, column in columns.items()}
