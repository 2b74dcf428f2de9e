"""The input features that a pipeline reads, if it ends with a `PanelClassifier`."""

from typing import Any

import numpy as np

from subspan.base.categories import Categories
from subspan.core.arrays import Array
from subspan.preprocessing.imputation import Fill
from subspan.preprocessing.scaling import Log, StandardScale
from subspan.preprocessing.spectra import SortWavelengths, WavelengthRange


def is_per_feature(step: object) -> bool:
    """Return whether each output feature of a preprocessing `step` depends on one input only."""
    if isinstance(step, Fill):
        return step.strategy != "knn"
    return isinstance(step, Log | StandardScale | SortWavelengths | WavelengthRange)


def find_panel_inputs(steps: list[Any], n_numeric: int) -> Array | None:
    """Return the mask of the numeric inputs that a final panel needs, through the other `steps`.

    The result is None if there is no panel, or if a step mixes features.
    """
    *leading, last = steps
    if not (hasattr(last, "panel_") and all(map(is_per_feature, leading))):
        return None
    indices = np.arange(n_numeric)
    for step in leading:
        indices = indices[step.input_indices]
    return np.isin(np.arange(n_numeric), indices[last.panel_[last.panel_ < len(indices)]])


def select_panel_categories(model: Any, categories: Categories) -> Categories:
    """Return the `categories` that `model` reads: all, or those with an indicator in its panel."""
    if not hasattr(model, "panel_"):
        return categories
    owners = [name for name, keys in categories.items() for _ in keys]
    offsets = model.panel_ - (model.n_features_in_ - len(owners))
    names = {owners[offset] for offset in offsets if offset >= 0}
    return {name: keys for name, keys in categories.items() if name in names}
