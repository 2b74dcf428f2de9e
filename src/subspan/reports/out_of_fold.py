"""The CSV file of the held-out predictions of a fit or a comparison."""

import numpy as np

from subspan.core.arrays import Array
from subspan.data.dataset import Dataset
from subspan.evaluation.results import Comparison
from subspan.reports.coordinates import get_passthrough_columns
from subspan.reports.tables import encode_csv

OUT_OF_FOLD_FILE = "out-of-fold.csv"


def encode_predictions(data: Dataset, indices: Array, columns: dict[str, Array]) -> bytes:
    """Encode as CSV the index, IDs and label of each sample in `indices`, and then `columns`."""
    inputs = get_passthrough_columns(data, ["row", *columns])
    table = {"row": indices} | {name: cells[indices] for name, cells in inputs.items()} | columns
    return encode_csv(
        [list(table), *zip(*(cells.tolist() for cells in table.values()), strict=True)]
    )


def encode_comparison_predictions(comparison: Comparison) -> bytes:
    """Encode as CSV every method's prediction for every probe of every split."""
    results = comparison.results
    trials = [trial for result in results for trial in result.trials]
    sizes = [len(trial.probe_indices) for trial in trials]
    columns = {
        "method": np.repeat(np.repeat([r.method for r in results], len(comparison.splits)), sizes),
        "split": np.repeat(np.tile(np.arange(len(comparison.splits)), len(results)), sizes),
        "predicted": np.concatenate([trial.y_pred for trial in trials]),
    }
    if comparison.is_binary:
        scores = [np.asarray(trial.positive_scores) for trial in trials]
        columns[f"score_{comparison.positive_class}"] = np.concatenate(scores)
        if comparison.settings.get("sensitivity"):
            columns["threshold"] = np.repeat(np.array([t.threshold for t in trials]), sizes)
    indices = np.concatenate([trial.probe_indices for trial in trials])
    return encode_predictions(comparison.data, indices, columns)
