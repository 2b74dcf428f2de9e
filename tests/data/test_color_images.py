"""Color images: reading, the image steps, and the commands."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.pipeline import make_pipeline

import subspan
from subspan import LDA, Equalize, Gabor, Resize, TanTriggs
from subspan.data import Options, read_dataset

LABELS = np.array(["green"] * 6 + ["red"] * 6)
# The two colors have the same luma.
COLORS = np.where((LABELS == "red")[:, None], [200, 50, 50], [50, 126, 50])
NOISE = np.random.default_rng(0).integers(0, 40, (12, 10, 8, 3))
IMAGES = (COLORS[:, None, None] + NOISE).astype(np.uint8)
GRAY_IMAGES = np.array([Image.fromarray(image).convert("L") for image in IMAGES])


def write_images(directory, images, mode=None):
    for index, (label, image) in enumerate(zip(LABELS, images, strict=True)):
        (directory / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).convert(mode).save(directory / label / f"{index}.png")
    return directory


def read_output(result):
    code, output, error = result
    assert code == 0, error
    return pd.read_csv(io.StringIO(output))


@pytest.fixture
def fruit(tmp_path):
    return write_images(tmp_path / "fruit", IMAGES)


def test_read_dataset_keeps_channels_last(fruit):
    data = read_dataset(fruit)
    assert data.image_shape == data.feature_layout == (10, 8, 3)
    np.testing.assert_array_equal(data.X, IMAGES.reshape(12, -1))
    np.testing.assert_array_equal(data.picture(data.X[0]), IMAGES[0])
    gray = read_dataset(fruit, Options(gray=True))
    np.testing.assert_array_equal(gray.X, GRAY_IMAGES.reshape(12, -1))


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_gray_files_have_one_channel_in_any_mode(tmp_path, mode):
    data = read_dataset(write_images(tmp_path, GRAY_IMAGES, mode))
    np.testing.assert_array_equal(data.X, GRAY_IMAGES.reshape(12, -1))


def test_gray_and_transparent_files_among_color_files(fruit):
    Image.fromarray(np.full((20, 16), 257 * 9, np.uint16)).save(fruit / "green" / "0.png")
    Image.new("RGBA", (8, 10), (255, 0, 0, 0)).save(fruit / "green" / "1.png")
    X = read_dataset(fruit).X
    np.testing.assert_allclose(X[:2], np.repeat([[9], [255]], 240, axis=1), atol=1e-4)
    np.testing.assert_array_equal(X[2:], IMAGES[2:].reshape(10, -1))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(
    "build_step",
    [
        lambda shape: Resize((5, 6, *shape[2:]), shape),
        lambda shape: TanTriggs(image_shape=shape),
        lambda shape: Gabor(image_shape=shape),
    ],
)
def test_image_step_transforms_each_channel(build_step, dtype):
    images, step = IMAGES.astype(dtype), build_step((10, 8, 3))
    channels = [build_step((10, 8)).transform(images[..., c]) for c in range(3)]
    expected = np.stack(channels, axis=-1).reshape(12, -1)
    np.testing.assert_allclose(step.transform(images), expected, rtol=1e-5)
    np.testing.assert_allclose(step.transform(images.reshape(12, -1)), expected, rtol=1e-5)


def test_image_step_converts_to_gray_without_channels_in_shape():
    expected = GRAY_IMAGES.reshape(12, -1)
    np.testing.assert_array_equal(Resize((10, 8)).transform(IMAGES), expected)
    flattened = IMAGES.reshape(12, -1)
    np.testing.assert_array_equal(Resize((10, 8), (10, 8, 3)).transform(flattened), expected)
    assert Equalize().transform(IMAGES).shape == (12, 80)
    assert Equalize((10, 8, 3)).transform(IMAGES).shape == (12, 240)


@pytest.mark.parametrize("steps", ["", "resize=6x5,equalize,unit"])
def test_color_model_agrees_with_python_and_onnx(cli, fruit, tmp_path, steps):
    path, options = tmp_path / "model.subspan", ["--classify", "--method", "lda"]
    assert "--gray" in cli("fit", fruit, *options, "--preprocess", steps, "-o", path)[2]
    table, model = read_output(cli("predict", path, fruit)), subspan.load(path)
    assert table["predicted"].tolist() == LABELS.tolist()
    expected = model.predict_proba(IMAGES if steps else IMAGES.reshape(12, -1))
    np.testing.assert_allclose(table.filter(like="probability_"), expected, atol=1e-6)
    assert len(read_output(cli("predict", path, write_images(tmp_path / "g", GRAY_IMAGES)))) == 12
    assert "Omit --gray" in cli("predict", path, fruit, "--gray")[2]
    if not steps:
        runtime = pytest.importorskip("onnxruntime")
        cli("export", path, "-o", tmp_path / "model.onnx")
        session = runtime.InferenceSession(tmp_path / "model.onnx")
        assert session.get_modelmeta().custom_metadata_map["image_shape"] == "[10, 8, 3]"
        actual, _ = session.run(None, {"X": IMAGES.reshape(12, -1).astype(np.float32)})
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_gray_model_converts_color_files(cli, fruit, tmp_path):
    gray, path = write_images(tmp_path / "gray", GRAY_IMAGES), tmp_path / "model.subspan"
    cli("fit", fruit, "--gray", "--preprocess", "resize=6x5", "-o", path)
    from_color, from_gray = (read_output(cli("transform", path, d)) for d in (fruit, gray))
    pd.testing.assert_frame_equal(from_color.drop(columns="path"), from_gray.drop(columns="path"))


@pytest.mark.parametrize(
    ("steps", "X"),
    [
        ([], GRAY_IMAGES.reshape(12, -1)),
        ([], IMAGES.reshape(12, -1)),
        ([Resize((6, 5))], IMAGES),
        ([Resize((6, 5, 3))], IMAGES),
    ],
)
def test_command_reads_channels_that_python_model_expects(cli, fruit, tmp_path, steps, X):
    model = make_pipeline(*steps, LDA()).fit(X, LABELS)
    subspan.save(model, tmp_path / "model.subspan")
    table = read_output(cli("transform", tmp_path / "model.subspan", fruit))
    np.testing.assert_allclose(table.select_dtypes("float"), model.transform(X), atol=1e-4)


def test_reports_draw_color_images(cli, fruit, tmp_path):
    gray = write_images(tmp_path / "gray", GRAY_IMAGES)
    assert cli("compare", fruit, "--test", gray, "--methods", "raw")[0] == 0
    assert cli("compare", gray, "--test", fruit, "--methods", "raw", "--preprocess", "unit")[0] == 0
    assert cli("audit", fruit, "--top", 2, "--sheet", tmp_path / "sheet.png")[0] == 0
    assert np.ptp(np.asarray(Image.open(tmp_path / "sheet.png").convert("RGB")), axis=2).max() > 100
