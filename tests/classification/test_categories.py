"""Categorical columns of a DataFrame: encoding, estimators, model files, export and `compare`."""

import datetime

import numpy as np
import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

import subspan
from subspan import LDA, LMTS, AutoClassifier, EncodeCategories, Fill, SubspaceClassifier
from subspan.base.categories import encode_categories, fit_categories
from subspan.core.indicators import count_trailing_indicators
from subspan.core.solvers.regression import solve_kernel_ridge
from subspan.exceptions import InvalidDataError, ModelFileError
from subspan.serialization import model_file


def make_frame(n=60):
    """Return a table in which only the column "class" predicts the labels, and those labels."""
    rng, y = np.random.default_rng(0), np.arange(n) % 2
    X = pd.DataFrame(
        {
            "age": rng.normal(50, 9, n),
            "class": np.array(["first", "second"])[y],
            "weight": rng.normal(70, 9, n),
            "ward": pd.Categorical(rng.choice(["east", "west", None], n)),
            "flag": rng.random(n) < 0.5,
        }
    )
    return X, y


def make_new_frame():
    """Return four samples like `make_frame`'s, with unseen and missing categories."""
    return make_frame()[0][:4].assign(
        ward=["south", None, "east", "west"], flag=[None, *[True] * 3]
    )


def encode_literally(X, training):
    """Encode X one category at a time."""
    columns = [X["age"], X["weight"]]
    for name in ("class", "ward", "flag"):
        cells, known = (f[name].astype(object).fillna("").map(str) for f in (X, training))
        for key in sorted(set(known)):
            columns.append(np.where(cells.isin(known), cells == key, (known == key).mean()))
    return np.column_stack(columns)


def compute_outputs(model, X):
    """Return a classifier's probabilities, or a projection's coordinates."""
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.transform(X)


MODELS = [LMTS(), LDA(kernel="rbf"), SubspaceClassifier(LDA()), AutoClassifier()]


@parametrize_with_checks([EncodeCategories()])
def test_encoder_passes_sklearn_checks(estimator, check):
    check(estimator)


@given(*[st.lists(st.text("abA", max_size=2), min_size=1, max_size=9)] * 2)
def test_indicators_of_each_feature_sum_to_one(training, new):
    categories = fit_categories({"c": np.array(training, object)})
    encoded = encode_categories({"c": np.array(new, object)}, categories)
    np.testing.assert_allclose(encoded.sum(axis=1), 1)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_frame_gives_result_of_literal_encoding_after_reload(model, tmp_path):
    (X, y), new = make_frame(), make_new_frame()
    expected = compute_outputs(model.fit(encode_literally(X, X), y), encode_literally(new, X))
    model.fit(X, y).save(tmp_path / "model")
    for fitted in (model, subspan.load(tmp_path / "model")):
        assert (fitted.n_features_in_, list(fitted.feature_names_in_)) == (5, list(X))
        np.testing.assert_allclose(compute_outputs(fitted, new), expected, atol=1e-9)
    assert not hasattr(model.fit(X[["age", "weight"]], y), "encoder_")


@pytest.mark.parametrize(
    "model",
    [*MODELS, make_pipeline(EncodeCategories(make_pipeline(Fill(), subspan.Log())), LDA())],
    ids=range(5),
)
@pytest.mark.parametrize("numeric", [["age", "weight"], []])
def test_onnx_graph_encodes_strings(model, numeric, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    (X, y), names = make_frame(), ["class", "ward", "flag"]
    new = make_new_frame()[numeric + names]
    subspan.export(model.fit(X[numeric + names], y), tmp_path / "model.onnx")
    inputs = {"categories": new[names].astype(object).fillna("").map(str).to_numpy(object)}
    inputs |= {"X": new[numeric].to_numpy(np.float32)} if numeric else {}
    actual = runtime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)[0]
    np.testing.assert_allclose(actual, compute_outputs(model, new), atol=1e-4)


def test_csv_export_names_indicators(tmp_path):
    X, y = make_frame()
    model = LDA().fit(X, y)
    subspan.export(model, tmp_path / "map.csv")
    table = pd.read_csv(tmp_path / "map.csv")
    assert list(table["feature"][:5]) == ["age", "weight", "class=first", "class=second", "ward="]
    np.testing.assert_allclose(table["direction1"], model.components_[0])


def test_importances_refer_to_input_columns():
    X, y = make_frame()
    selector = SelectFromModel(AutoClassifier(), max_features=1).fit(X, y)
    assert list(selector.get_feature_names_out()) == ["class"]
    assert selector.estimator_.feature_importances_.sum() == pytest.approx(1)


def test_label_audit_uses_categories():
    X, y = make_frame()
    y[7] = 0
    assert np.flatnonzero(subspan.LabelAudit().fit(X, y).outliers_).tolist() == [7]


@pytest.mark.parametrize("convert", [pyarrow.table, lambda X: X.set_axis(range(5), axis=1)])
def test_other_tables_give_same_encoding(convert):
    X, y = make_frame()
    expected = LDA().fit_transform(X, y)
    np.testing.assert_allclose(LDA().fit_transform(convert(X), y), expected)


def test_numbers_in_text_and_complete_flags_need_no_encoder():
    X, y = make_frame()
    model = LDA().fit(X[["age", "weight", "flag"]].astype({"age": str, "weight": object}), y)
    assert model.components_.shape == (1, 3)


def test_integer_categories_match_after_conversion_to_float():
    encoder = EncodeCategories().fit(pd.DataFrame({"zone": pd.Categorical([3, 7])}))
    assert encoder.transform(pd.DataFrame({"zone": [7, None]})).tolist() == [[0, 1], [0.5, 0.5]]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"patient {i}" for i in range(60)], "60 distinct values in 60 samples"),
        (pd.date_range("2020", periods=60), "type Timestamp"),
        ([datetime.date(2020, 1, 1)] * 60, "type date"),
        ([[1, 2]] * 60, "type list"),
        (["n.d.", *map(str, np.arange(59) % 20)], "numbers with text, such as 'n.d.'"),
        ([np.nan, *range(59)], "contains NaN"),
    ],
)
def test_fit_names_invalid_column(values, message):
    X, y = make_frame()
    with pytest.raises(InvalidDataError, match=f"Column 'extra' .*{message}"):
        AutoClassifier().fit(X.assign(extra=values), y)


def test_transform_rejects_invalid_columns():
    X, y = make_frame()
    model = LDA().fit(X, y)
    with pytest.raises(InvalidDataError, match="Column 'age' has values that are not numbers"):
        model.transform(X.assign(age="old"))
    with pytest.raises(InvalidDataError, match="missing:\n- ward"):
        model.transform(X.drop(columns="ward"))
    with pytest.raises(InvalidDataError, match=r"'class' .* EncodeCategories\(Fill\(\)\)"):
        Fill().fit(X)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": ["first"], "frequencies": [1.0]}, "encoder has 8 outputs; expected 9"),
        ({"values": ["first", "first"]}, "distinct categories"),
        ({"name": "other"}, "'other' is not an input column"),
    ],
)
def test_load_rejects_inconsistent_encoder(change, message, tmp_path):
    LDA().fit(*make_frame()).save(path := tmp_path / "model")
    state = model_file.read_state(path)[0]
    state["model"]["fitted"]["encoder"]["fitted"]["categories"][0].update(change)
    model_file.write_state(path, state)
    with pytest.raises(ModelFileError, match=message):
        subspan.load(path)


@pytest.mark.parametrize("prepare", ["none", "builtin", "external"])
def test_compare_accepts_mixed_frame(prepare):
    X, y = make_frame()
    steps = {
        "none": None,
        "builtin": make_pipeline(Fill(), subspan.Log()),
        "external": make_column_transformer(
            (OneHotEncoder(), ["class"]), ("passthrough", ["weight"])
        ),
    }
    if prepare != "none":
        X.loc[3, "age"] = np.nan
    comparison = subspan.compare(X, y, ["lda"], folds=2, prepare=steps[prepare], groups="none")
    assert comparison.results[0].balanced_accuracy == 1
    assert comparison.settings["features"] == (3 if prepare == "external" else 5)


def test_curve_views_omit_indicators(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    phases = rng.uniform(0, 7, (60, 1))
    curves = np.sin(np.arange(32) * (0.4 + 0.1 * y[:, None]) + phases) + rng.normal(
        0, 0.2, (60, 32)
    )
    X = pd.DataFrame(curves).add_prefix("t").assign(site=rng.choice(list("abc"), 60))
    AutoClassifier().fit(X, y).save(tmp_path / "model")
    model = subspan.load(tmp_path / "model")
    assert {view.name: len(view.mean) for view in model.views_}["frequencies"] == 17
    runtime = pytest.importorskip("onnxruntime")
    subspan.export(model, tmp_path / "model.onnx")
    inputs = {"X": curves.astype(np.float32), "categories": X[["site"]].to_numpy(object)}
    actual = runtime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)[0]
    np.testing.assert_allclose(actual, model.predict_proba(X), atol=1e-4)


def test_binary_pixels_are_not_indicators():
    pixels = np.random.default_rng(0).integers(0, 2, (40, 20))
    assert count_trailing_indicators(np.c_[pixels, np.zeros(40)]) == 0
    assert count_trailing_indicators(np.c_[pixels, np.eye(4)[np.arange(40) % 4]]) == 4


def test_kernel_ridge_tolerates_rounding_between_duplicates():
    rng = np.random.default_rng(0)
    codes, landmarks = rng.integers(0, 3, 60), np.arange(40)
    K = np.where(codes[:, None] == codes[landmarks], 1 - 2e-8 * rng.random((60, 40)), 0.4)
    [dual] = solve_kernel_ridge(
        K, landmarks, sparse.csr_array(np.eye(3)[codes]), [1.0], np.ones(len(K))
    )
    assert ((K @ dual).argmax(axis=1) == codes).all()
