"""The memory limits of the cross-validation of a projection."""

import numpy as np
import pytest
from samples import make_blobs

from subspan import LDA
from subspan.classification import cross_validation


def cross_validate_lda(X, y):
    method = LDA().fit(X, y)
    result, inverse_temperature = cross_validation.cross_validate_projection(
        method, X, y, np.arange(len(y)), method.transform(X)
    )
    return result.log_odds / inverse_temperature, inverse_temperature


def test_subsampled_calibration_keeps_scores_and_ignores_sample_order(monkeypatch):
    X, y = make_blobs(400, 10, c=5, separation=0.7)
    expected_scores, expected_inverse_temperature = cross_validate_lda(X, y)
    monkeypatch.setattr(cross_validation, "MAX_BATCH_DISTANCES", 100)
    monkeypatch.setattr(cross_validation, "MAX_CALIBRATION_DISTANCES", 1000)
    scores, inverse_temperature = cross_validate_lda(X, y)
    np.testing.assert_allclose(scores, expected_scores, atol=1e-9)
    assert inverse_temperature == pytest.approx(expected_inverse_temperature, rel=0.3)
    assert cross_validate_lda(X[::-1], y[::-1])[1] == pytest.approx(inverse_temperature)
