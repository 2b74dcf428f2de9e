"""Each status that `resolve_groups` returns."""

import numpy as np
import pytest
from samples import make_blobs, make_span

from subspan import LMTS
from subspan.model_selection import groups as groups_module
from subspan.model_selection.groups import resolve_groups

X_INDEPENDENT, Y = make_blobs(120, 40, c=3)
GROUPS = np.arange(120) % 30  # nested in the classes, which are the indices modulo 3
X_REPLICATED = X_INDEPENDENT[GROUPS] + 0.01 * np.random.default_rng(1).normal(size=(120, 40))


def assert_same_partition(actual, expected):
    np.testing.assert_array_equal(actual[:, None] == actual, expected[:, None] == expected)


def assert_no_groups(result, status):
    assert (result.status, result.reason) == (status, "")
    assert result.optional_codes is None
    np.testing.assert_array_equal(result.codes, np.arange(len(Y)))


def test_status_is_given_and_overrides_detection():
    codes = np.arange(120) // 2
    result = resolve_groups(Y, codes, X_REPLICATED, [("IDs repeat", GROUPS)])
    assert (result.status, result.reason) == ("given", "")
    np.testing.assert_array_equal(result.optional_codes, codes)


@pytest.mark.parametrize("samples", [X_REPLICATED, make_span(X_REPLICATED, Y)], ids=["X", "span"])
def test_status_is_detected_for_replicates(samples):
    result = resolve_groups(Y, samples=samples)
    assert result.status == "detected"
    assert "closer together" in result.reason
    assert_same_partition(result.optional_codes, GROUPS)


def test_status_is_detected_for_merged_id_candidates():
    candidates = [("subjects repeat", np.arange(120) % 15), ("IDs repeat", GROUPS)]
    result = resolve_groups(Y, id_candidates=candidates)
    assert (result.status, result.reason) == ("detected", "IDs repeat and subjects repeat")
    assert_same_partition(result.optional_codes, np.arange(120) % 15)


def test_status_is_independent_after_search_of_default_space():
    assert_no_groups(resolve_groups(Y, samples=X_INDEPENDENT), "independent")


def test_status_is_independent_if_id_candidate_prevents_splitting():
    result = resolve_groups(Y, samples=X_INDEPENDENT, id_candidates=[("IDs equal labels", Y)])
    assert_no_groups(result, "independent")


@pytest.mark.parametrize("samples", [None, make_span(X_INDEPENDENT, Y)], ids=["none", "unweighted"])
def test_status_is_unknown_without_search_of_default_space(samples):
    assert_no_groups(resolve_groups(Y, samples=samples), "unknown")


def test_status_is_unknown_after_memory_error_only_with_id_candidates(monkeypatch):
    def raise_memory_error(span):
        raise MemoryError

    monkeypatch.setattr(groups_module, "detect_replicates", raise_memory_error)
    assert_no_groups(resolve_groups(Y, samples=X_REPLICATED, id_candidates=[]), "unknown")
    with pytest.raises(MemoryError):
        resolve_groups(Y, samples=X_REPLICATED)


@pytest.mark.parametrize(
    ("model", "X", "groups", "expected"),
    [
        (LMTS(), X_INDEPENDENT, GROUPS, "given"),
        (LMTS(), X_REPLICATED, None, "detected"),
        (LMTS(), X_INDEPENDENT, None, "independent"),
        (LMTS(replicates=None), X_REPLICATED, None, "unknown"),
    ],
)
def test_fit_reports_groups_status(model, X, groups, expected):
    assert model.fit(X, Y, groups).groups_status_ == expected
