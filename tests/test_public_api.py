"""Properties of every name that `subspan` exports."""

import doctest
import inspect

import pytest

import subspan


@pytest.mark.parametrize("name", subspan.__all__)
def test_annotations_can_be_evaluated(name):
    """scikit-learn, Typer and editors call `inspect.signature`, which evaluates annotations."""
    exported = getattr(subspan, name)
    methods = [getattr(exported, m) for m in ("fit", "identify") if hasattr(exported, m)]
    assert all(inspect.signature(function) is not None for function in (exported, *methods))


ESTIMATORS = [name for name in subspan.__all__ if hasattr(getattr(subspan, name), "fit")]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator_docstring_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(getattr(subspan, name).__doc__, {}, name, None, 0)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted > 0
    assert result.failed == 0
