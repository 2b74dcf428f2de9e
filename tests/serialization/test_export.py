"""Exported ONNX graphs and CSV tables, compared with the models that they came from."""

import json
import stat

import numpy as np
import onnx
import pandas as pd
import pytest
from samples import make_blobs, make_train_test
from scipy import sparse
from sklearn.pipeline import make_pipeline

import subspan
from subspan import LDA, LMTS, PCA, AutoClassifier, Equalize, SubspaceClassifier, UnitLength
from subspan.classification import auto
from subspan.exceptions import InputError

X, Y, PROBES, _ = make_train_test(60, 21, separation=0.5)


def run_onnx(path, samples):
    """Validate an ONNX file, run it on `samples`, and return its outputs by name."""
    onnx.checker.check_model(path, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"X": np.float32(samples)}), strict=True))


def assert_export_matches(model, probes, path):
    """Export a classifier, and compare the file's probabilities and p-values with its own."""
    subspan.export(model, path)
    actual, probes = run_onnx(path, probes), np.float32(probes).astype(float)
    np.testing.assert_allclose(actual["probabilities"], model.predict_proba(probes), atol=1e-5)
    np.testing.assert_allclose(actual["p_value"], model.score_samples(probes), atol=1e-5)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "model",
    [
        LMTS(),
        *(LDA(kernel=kernel) for kernel in ("rbf", "poly", "cosine")),
        make_pipeline(UnitLength(centre=True), PCA(9), UnitLength(), LDA()),
    ],
    ids=repr,
)
def test_onnx_projection_matches_transform(model, tmp_path):
    subspan.export(model.fit(X + 1000, Y), tmp_path / "m.onnx")
    probes = np.float32(PROBES + 1000)
    expected = model.transform(probes.astype(float))
    actual = run_onnx(tmp_path / "m.onnx", probes)["coordinates"]
    np.testing.assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max())


def test_onnx_precomputed_kernel_matches_transform(tmp_path):
    model = LDA(kernel="precomputed").fit(X @ X.T, Y)
    subspan.export(model, tmp_path / "m.onnx")
    actual = run_onnx(tmp_path / "m.onnx", PROBES @ X.T)["coordinates"]
    np.testing.assert_allclose(actual, model.transform(PROBES @ X.T), atol=1e-4)


@pytest.mark.parametrize(
    ("array_type", "layout", "n_views"),
    [(sparse.csr_array, "auto", 3), (np.asarray, "sequence", 6), (np.asarray, (7, 1, 3), 4)],
)
def test_onnx_auto_classifier_matches_with_every_view_and_learner(
    array_type, layout, n_views, monkeypatch, tmp_path
):
    monkeypatch.setattr(auto, "MIN_LEARNER_WEIGHT", 0)
    model = AutoClassifier({0: 3}, layout).fit(array_type(X.cumsum(axis=1)), Y)
    assert len(model.views_) == n_views
    probes = np.vstack([PROBES, 9 * PROBES, 0 * X[:1]]).cumsum(axis=1)
    assert_export_matches(model, probes, tmp_path / "m.onnx")


@pytest.mark.parametrize("rule", ["nearest", "centre"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_onnx_subspace_classifier_matches_for_each_rule_and_metric(rule, metric, tmp_path):
    model = make_pipeline(UnitLength(), SubspaceClassifier(LDA(), rule=rule, metric=metric))
    assert_export_matches(model.fit(X, Y), PROBES, tmp_path / "m.onnx")


def test_onnx_subspace_classifier_matches_on_tied_distances(tmp_path):
    samples, y = make_blobs(300, 3, c=3, separation=1)
    samples = (samples > 0).astype(float)
    assert_export_matches(SubspaceClassifier().fit(samples, y), samples[:40], tmp_path / "m.onnx")


def test_export_command_writes_onnx_metadata_and_csv_map(cli, tmp_path):
    frame = pd.DataFrame(X[:, :3], columns=["a", "=b", "é"]).assign(label=np.array(list("wxyz"))[Y])
    frame.to_csv(tmp_path / "t.csv", index=False)
    cli("fit", tmp_path / "t.csv", "--classify", "--method", "lda", "-o", tmp_path / "m")
    assert "stores training" in cli("export", tmp_path / "m", "-o", tmp_path / "m.onnx")[2]
    metadata = {p.key: json.loads(p.value) for p in onnx.load(tmp_path / "m.onnx").metadata_props}
    assert metadata == {"features": ["a", "=b", "é"], "classes": list("wxyz")}

    assert cli("export", tmp_path / "m", "-o", tmp_path / "map.csv")[0] == 0
    table = pd.read_csv(tmp_path / "map.csv", index_col="feature")
    assert table.index.tolist() == ["a", "'=b", "é"]
    points = (X[:, :3] - table.pop("mean").to_numpy()) @ table.to_numpy()
    np.testing.assert_allclose(points, subspan.load(tmp_path / "m").points_, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [
        (make_pipeline(Equalize(), LDA()), "m.onnx", "Equalize cannot be written"),
        (make_pipeline(UnitLength(), LDA()), "m.csv", "one linear map"),
        (LDA(kernel="rbf"), "m.csv", "one linear map"),
        (AutoClassifier(), "m.csv", "one linear map"),
        (LDA(), "m.txt", "expected the suffix"),
    ],
)
def test_export_rejects_unsupported_model_or_suffix(model, name, message, tmp_path):
    with pytest.raises(InputError, match=message):
        subspan.export(model.fit(X, Y), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["m.onnx", "m.csv"])
def test_export_rejects_model_with_only_decode_time_step(name, tmp_path):
    with pytest.raises(InputError, match=r"cannot be written|one linear map"):
        subspan.export(subspan.AlignEyes((8, 8)).fit(None), tmp_path / name)


@pytest.mark.parametrize("name", ["m.csv", "m.onnx"])
def test_export_rejects_recognizer(name, tmp_path):
    with pytest.raises(ValueError, match="face recognizer cannot be exported"):
        subspan.export(subspan.FaceRecognizer(), tmp_path / name)
