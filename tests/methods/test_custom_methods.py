"""User-defined methods that subclass the documented base classes."""

from dataclasses import dataclass

import numpy as np
import pytest
from samples import make_blobs
from sklearn.pipeline import make_pipeline

import subspan
from subspan.core.forms import laplacian, within_classes
from subspan.core.graphs import directed
from subspan.methods.base import Difference
from subspan.methods.ratio import GraphRatio

X, Y = make_blobs(60, 10, c=6)


@dataclass(repr=False, eq=False, kw_only=True)
class Margins(GraphRatio):
    """The scatter of the between-class edges, relative to Sw.

    Parameters:
        n_between: Number of edges of each sample.
    """

    n_between: int = 8

    def forms(self, span):
        neighbors = span.neighbors(0, self.n_between)[1]
        return laplacian(directed(neighbors)), within_classes(span.labels)


class LDA(Difference):
    """A class whose name collides with that of a built-in method."""

    def forms(self, span):
        return laplacian(directed(span.nearest(3))), within_classes(span.labels)


class Logarithmic(Margins):
    def transform(self, X):
        return np.log1p(np.abs(super().transform(X)))


@pytest.mark.parametrize(
    "model",
    [
        Margins(),
        Margins(kernel="rbf"),
        LDA(),
        subspan.GraphEmbedding(within=lambda X, y: y[:, None] == y),
        make_pipeline(subspan.UnitLength(), Margins()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_custom_method_is_saved_as_linear_map(model, tmp_path):
    subspan.save(model.fit(X, Y), tmp_path / "model")
    loaded = subspan.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.transform(X), model.transform(X))
    with pytest.raises(ValueError, match="only the map that"):
        loaded.fit(X, Y)


@pytest.mark.parametrize("container", [subspan.SubspaceClassifier, subspan.FaceRecognizer])
def test_custom_method_is_saved_inside_another_model(container, tmp_path):
    model = container(method=Margins()).fit(X, Y)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(subspan.load(tmp_path / "model").predict(X), model.predict(X))


def test_overriding_transform_disables_saving_and_shared_gram(tmp_path):
    assert Margins(standardize=False).for_shared_gram(independent=True)
    assert Logarithmic(standardize=False).for_shared_gram(independent=True) is None
    with pytest.raises(ValueError, match=r"Cannot save .*Logarithmic"):
        Logarithmic().fit(X, Y).save(tmp_path / "model")


def test_custom_method_inherits_validation_and_docstring():
    assert "n_between: Number of edges" in Margins.__doc__
    assert "ridge: A number" in Margins.__doc__
    with pytest.raises(ValueError, match=r"'n_between' parameter of Margins .* Got 0"):
        Margins(n_between=0).fit(X, Y)
