"""What feature names say about the arrangement of the features."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

from subspan import SNV
from subspan.base.feature_layout import apply_feature_layout, infer_feature_layout

IRREGULAR = np.random.default_rng(0).uniform(100, 900, 60)
WAVELENGTHS = np.linspace(400, 700, 60)


@dataclass(repr=False)
class LayoutEstimator(BaseEstimator):
    feature_layout: object = "auto"


@pytest.mark.parametrize(
    "names",
    [
        [f"t{i}" for i in range(15)],
        [f"{w:.2f}" for w in WAVELENGTHS[::-1]],
        [f"{w:.0f} nm" for w in WAVELENGTHS],
        [f"X{1e7 / w:.1f}.cm.1" for w in WAVELENGTHS],
        [f"{w:.1f} cm-1".replace(".", ",") for w in WAVELENGTHS - 500],
        [*(f"{w:.1f}" for w in np.delete(WAVELENGTHS, range(20, 30))), "temperature"],
        [f"{channel}_{i}" for channel in "xyz" for i in range(20)],
        [f"{frequency:.3f} Hz" for frequency in np.geomspace(1, 1e5, 30)],
        [f"pixel_{row}_{column}" for row in range(3) for column in range(5)],
        [f"{hour:02d}:{minute:02d}" for hour in range(24) for minute in (0, 15, 30, 45)],
        [f"2020-{month:02d}" for month in range(1, 13)],
        [f"{day}/03/2021" for day in range(1, 32)],
        None,
    ],
)
def test_infer_feature_layout_leaves_numbered_names_to_the_data(names):
    assert infer_feature_layout(names) == "auto"


@pytest.mark.parametrize(
    "names",
    [
        [f"family{a}_lipid{b}" for a in "ABCD" for b in "abcd"],
        [f"TG {carbons}:{bonds}" for carbons in range(40, 60, 2) for bonds in range(4)],
        [f"{mass:.4f}" for mass in np.sort(IRREGULAR)],
        [f"ENSG{int(number):011d}" for number in np.sort(IRREGULAR * 100)],
        [*(f"ZNF{i}" for i in range(10)), "TP53", "BRCA1", "EGFR"],
        ["x1", "x2", "x3"],
    ],
)
def test_infer_feature_layout_finds_unordered_names(names):
    assert infer_feature_layout(names) == "unordered"


def test_apply_feature_layout_sets_only_auto_parameters_on_a_clone():
    pipeline = make_pipeline(SNV(), LayoutEstimator())
    assert apply_feature_layout(pipeline, "unordered")[-1].feature_layout == "unordered"
    assert pipeline[-1].feature_layout == "auto"
    assert apply_feature_layout(pipeline, (4, 5)) is pipeline
    for estimator in (LayoutEstimator("sequence"), SNV(), None):
        assert apply_feature_layout(estimator, "unordered") is estimator
