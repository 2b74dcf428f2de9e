"""Saving and loading models, and the rejection of invalid model files."""

import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from samples import make_blobs, make_faces
from scipy import sparse
from sklearn.pipeline import make_pipeline

import subspan
from subspan import LDA, LMTS, SubspaceClassifier
from subspan.exceptions import InvalidParameterError, ModelFileError
from subspan.faces.features.config import FeatureConfig
from subspan.faces.features.extractor import FeatureExtractor
from subspan.serialization import model_file

X, Y = make_blobs()
PER_SAMPLE_ATTRIBUTES = {
    "groups_",
    "groups_status_",
    "outliers_",
    "outlier_scores_",
    "likelier_labels_",
    "sample_weights_",
    "accumulation_",
}


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    """The bytes of a valid model file."""
    path = tmp_path_factory.mktemp("model") / "lda"
    LDA().fit(X, Y).save(path)
    return path.read_bytes()


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_load_restores_every_method_attribute(method, kernel, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdefghij"))
    model = method(kernel=kernel).fit(frame, np.array(["a", "007", "é", "NA"])[Y])
    model.save(tmp_path / "model")
    loaded = subspan.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.transform(frame), model.transform(frame))
    actual, expected = (
        {**vars(m), "kernel_": m.kernel_ and vars(m.kernel_)} for m in (loaded, model)
    )
    np.testing.assert_equal(
        actual, {k: v for k, v in expected.items() if k not in PER_SAMPLE_ATTRIBUTES}
    )


@pytest.mark.parametrize(
    "names", [[2**70, 1, 2, 3], [10**17 + i for i in range(4)], [True, False] * 2, list("abcd")]
)
def test_load_preserves_label_types_and_values(names, tmp_path):
    labels = [names[i] for i in Y]
    model = SubspaceClassifier(LMTS(3)).fit(X, labels)
    model.save(tmp_path / "model")
    assert repr(subspan.load(tmp_path / "model").predict(X).tolist()) == repr(labels)


def test_load_restores_pipeline_with_preprocessing(tmp_path):
    images, names = make_faces(3, 4)
    pipeline = make_pipeline(subspan.Resize((16, 12)), subspan.UnitLength(), LDA()).fit(
        images, names
    )
    subspan.save(pipeline, tmp_path / "model")
    np.testing.assert_array_equal(
        subspan.load(tmp_path / "model").transform(images), pipeline.transform(images)
    )


@given(fraction=st.floats(0, 1, exclude_max=True), truncate=st.booleans())
def test_load_rejects_truncated_or_modified_file(fraction, truncate, content, tmp_path_factory):
    path, offset = tmp_path_factory.getbasetemp() / "corrupt", int(fraction * len(content))
    path.write_bytes(
        content[:offset]
        + (b"" if truncate else bytes([content[offset] ^ 4]) + content[offset + 1 :])
    )
    with pytest.raises(ModelFileError, match=r"^Invalid model file '.*corrupt': "):
        subspan.load(path)


def test_load_rejects_newer_and_foreign_files(content, tmp_path):
    (tmp_path / "newer").write_bytes(content.replace(b'"version":"3"', b'"version":"4"'))
    save_file({"a": X}, tmp_path / "foreign")
    for name, message in (("newer", "version 4.*Upgrade"), ("foreign", "not a subspan")):
        with pytest.raises(ModelFileError, match=message):
            subspan.load(tmp_path / name)


def save_modified(model, modify, directory):
    """Save `model` with a valid checksum, after `modify` has changed its state in place."""
    subspan.save(model, directory / "model")
    state, _ = model_file.read_state(directory / "model")
    modify(state["model"])
    model_file.write_state(directory / "model", state)
    return directory / "model"


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda s: s.update({"class": "load"}), "no model class 'load'"),
        (lambda s: s.update(fitted=None), "not fitted"),
        (lambda s: s["parameters"].update(unknown=1), "no parameter 'unknown'"),
        (lambda s: s["fitted"].update(transform=1), "unknown entry 'transform'"),
        (lambda s: s["fitted"].update(mean=np.zeros(3)), r"LDA.mean has.* shape \(3,\)"),
        (lambda s: s["fitted"]["components"].fill(np.nan), "components is not finite"),
        (lambda s: s["fitted"].update(kernel=None), "the number of features"),
        (lambda s: s["fitted"]["kernel"].update(landmarks=X[:2]), r"landmarks has.* shape"),
    ],
)
def test_load_rejects_invalid_state(modify, message, tmp_path):
    with pytest.raises(ModelFileError, match=message):
        subspan.load(save_modified(LDA(kernel="rbf").fit(X, Y), modify, tmp_path))


@pytest.mark.parametrize(
    "modify",
    [
        lambda s: s["fitted"].update(held_out_accuracy=10**400),
        lambda s: s["fitted"]["landmarks"]["indices"].fill(99),
        lambda s: s["fitted"]["views"][0].update(name="levels"),
        lambda s: s["parameters"].update(class_weight={"pairs": [([], 1)]}),
    ],
    ids=["overflow", "sparse index out of range", "dense-only view", "unhashable key"],
)
def test_load_converts_library_errors_to_model_file_error(modify, tmp_path):
    model = subspan.AutoClassifier().fit(sparse.csr_array(X), Y)
    with pytest.raises(ModelFileError, match=r"^Invalid model file"):
        subspan.load(save_modified(model, modify, tmp_path))


def test_load_rejects_version_too_long_to_parse(tmp_path):
    save_file({"a": X}, tmp_path / "model", {"format": "subspan", "version": "9" * 5000})
    assert model_file.read_format_version(tmp_path / "model") is None
    with pytest.raises(ModelFileError, match="not a subspan model"):
        subspan.load(tmp_path / "model")


@pytest.mark.parametrize(
    "model", [LMTS(), SubspaceClassifier(LDA()), subspan.AutoClassifier(), subspan.FaceRecognizer()]
)
def test_load_rejects_state_with_missing_key(model, tmp_path):
    model.fit(*make_blobs(60, 10, c=10)).save(tmp_path / "complete")
    for name in model_file.read_state(tmp_path / "complete")[0]["model"]["fitted"]:
        if name in ("locality", "precision") or (name == "classes" and isinstance(model, LMTS)):
            continue  # older files lack the first two, and a method without labels the third
        path = save_modified(model, lambda state, name=name: state["fitted"].pop(name), tmp_path)
        with pytest.raises(ModelFileError, match=f"lacks '{name}'"):
            subspan.load(path)


def test_load_tolerates_added_parameters_and_changed_defaults(tmp_path):
    def simulate_other_release(state):
        del state["defaults"]["degree"]
        state["defaults"] |= {"unknown": 1, "n_between": 5}

    loaded = subspan.load(save_modified(LMTS(2).fit(X, Y), simulate_other_release, tmp_path))
    assert loaded.get_params() == LMTS(2, n_between=5).get_params()


def test_projection_file_has_no_per_sample_data(method, tmp_path):
    samples, labels = make_blobs(1500, 10)
    method().fit(samples, np.array(list("abcd"))[labels]).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 3500


def test_load_restores_recognizer_feature_config(tmp_path, monkeypatch):
    images, names = make_faces(3, 2)
    config = FeatureConfig(side=32, cells_per_side=4, strides=(2, 4), probe_shift=0.1)
    with monkeypatch.context() as patch:
        patch.setattr(
            FeatureExtractor, "from_parameter", lambda *_: FeatureExtractor(config=config)
        )
        model = subspan.FaceRecognizer().fit(images, names)
    model.save(tmp_path / "model")
    loaded = subspan.load(tmp_path / "model").refit()
    assert loaded.gallery.templates.axes.shape[1] == 2 * 8 * 16
    assert loaded.identify(images) == model.identify(images)


def test_save_preserves_existing_file_on_failure(content, tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_bytes(content)
    with pytest.raises(InvalidParameterError, match=r"weights.*type 'function'"):
        LMTS(weights=lambda d: d).fit(X, Y).save(tmp_path / "model")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        LMTS().fit(X, Y).save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]
