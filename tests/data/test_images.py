import io
import struct
import sys
import threading
import zipfile
from ast import literal_eval
from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import product

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image
from samples import DATA, make_faces, needs_data, write_image_directory

from subspan.data import Options, limits, read_dataset
from subspan.data.datasets import orl
from subspan.data.readers.images import reading
from subspan.data.readers.images.decoding import (
    CorruptImageError,
    align_by_eyes,
    open_image,
    to_grayscale,
)
from subspan.exceptions import InputError

FACE = make_faces(1, 1)[0][0]
IMAGE = Image.fromarray(FACE)


def make_rotated_image():
    exif = Image.Exif()
    exif[0x0112] = 6
    return IMAGE.transpose(Image.Transpose.ROTATE_90), {"exif": exif}


VARIANTS = {
    **{name: (IMAGE, {}) for name in ("a.pgm", "a.PNG", "a.bmp", "a.gif", "a.tif", "a.jp2")},
    "a.webp": (IMAGE, {"lossless": True}),
    "a.JPG": (IMAGE, {"quality": 100}),
    "no suffix": (IMAGE, {"format": "PNG"}),
    "wrong.jpg": (IMAGE, {"format": "GIF"}),
    "rotated.png": make_rotated_image(),
    "rotated.tif": make_rotated_image(),
    "rotated.jpg": (make_rotated_image()[0], make_rotated_image()[1] | {"quality": 100}),
    **{
        f"16_bit.{s}": (Image.fromarray(FACE.astype(np.uint16) * 257), {})
        for s in ("png", "tif", "pgm")
    },
    "palette.png": (IMAGE.convert("P"), {}),
    "alpha.png": (IMAGE.convert("RGBA"), {}),
    "cmyk.tif": (IMAGE.convert("CMYK"), {}),
    "cmyk.jpg": (IMAGE.convert("CMYK"), {"quality": 100}),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_image_formats_decode_to_same_pixels(name, tmp_path):
    VARIANTS[name][0].save(tmp_path / name, **VARIANTS[name][1])
    np.testing.assert_allclose(
        read_dataset(tmp_path, Options(labelled=False)).X[0], FACE.ravel(), atol=2
    )


def test_to_grayscale_composites_transparency_over_white():
    assert to_grayscale(Image.new("RGBA", (4, 4), (9, 9, 9, 0))).min() == 255


def test_directory_reader_sorts_filters_and_resizes(tmp_path):
    directory = tmp_path / "unpacked" / "faces"
    for name in ("s10/1.png", "s2/10.png", "s2/2.png", "李 e\u0301/顔.png"):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (IMAGE.resize((80, 96)) if name == "s2/2.png" else IMAGE).save(directory / name)
    for name in (".DS_Store", "s2/._2.png", "s2/Thumbs.db", "s2/notes.txt", "s2/README", "about"):
        (directory / name).write_text("P1 is not a person")
    (directory / "s2" / "README").write_text("Notes")
    data = read_dataset(tmp_path / "unpacked")
    assert data.y.tolist() == ["s2", "s2", "s10", "李 é"]
    assert data.ids["path"][0].endswith("2.png")
    assert data.image_shape == FACE.shape
    assert np.abs(data.X[0] - FACE.ravel().astype(int)).mean() < 2
    assert "Skipped 6 non-sample files" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("pattern", "name", "label"),
    [
        ("{label}.*", "subject01.happy", "subject01"),
        ("{label}.*", "subject01.happy.gif", "subject01"),
        ("{label}_*", "Ann_Lee_0003.jpg", "Ann_Lee"),
        (r"^(.+)_\d+", "Ann_Lee_0003.jpg", "Ann_Lee"),
    ],
)
def test_pattern_extracts_label_from_file_name(pattern, name, label, tmp_path):
    IMAGE.save(tmp_path / name, "PNG")
    assert read_dataset(tmp_path, Options(pattern=pattern)).y.tolist() == [label]
    with pytest.raises(InputError, match="pattern="):
        read_dataset(tmp_path)


def test_image_list_provides_eyes_and_groups(tmp_path):
    write_image_directory(tmp_path, [FACE, FACE], ["a", "b"])
    (tmp_path / "list.csv").write_text(
        "Path;Person;visit;left_eye_x;left_eye_y;right_eye_x;right_eye_y\n"
        "b\\1.png;007;1;10,5;20;30;21\na/0.png;NA;2;30;21;10,5;20\n"
    )
    data = read_dataset(tmp_path / "list.csv", Options(groups="visit", align=True, size=(32, 32)))
    assert (data.y.tolist(), data.groups.tolist()) == (["007", "NA"], ["1", "2"])
    np.testing.assert_array_equal(
        data.X, [align_by_eyes(FACE, [10.5, 20, 30, 21], (32, 32)).ravel()] * 2
    )


def test_align_by_eyes_moves_eyes_to_fixed_positions():
    image = np.zeros((300, 300), np.uint8)
    image[97:104, 97:104] = image[137:144, 197:204] = 255
    face = align_by_eyes(image, [100, 100, 200, 140], (60, 100)).astype(float)
    for half, x in ((face[:, :50], 27), (face[:, 50:], 22)):
        rows, columns = np.nonzero(half > 100)
        assert (rows.mean(), columns.mean()) == pytest.approx((20.5, x), abs=0.6)


def encode_face(image_format):
    file = io.BytesIO()
    IMAGE.save(file, image_format)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("truncated.jpg", encode_face("JPEG")[:-200]),
        ("truncated.pgm", encode_face("PPM")[:-5]),
        ("flipped.png", encode_face("PNG")[:300] + b"x" + encode_face("PNG")[301:]),
        ("converted.pgm", encode_face("PPM").replace(b"\n", b"\r\n")),
        ("empty.png", b""),
        ("oversized.pgm", b"P5 20000 20000 255\n"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_corrupt_image_is_reported_or_skipped(name, content, tmp_path):
    write_image_directory(tmp_path, [FACE], ["a"])
    (tmp_path / "a" / name).write_bytes(content)
    with pytest.raises(CorruptImageError, match=name):
        read_dataset(tmp_path)
    data = read_dataset(tmp_path, Options(skip_damaged=True))
    assert len(data.X) == 1
    assert name in data.notes[0]


def test_open_image_enforces_pixel_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(CorruptImageError, match="limit of 100 pixels"):
        to_grayscale(write_image_directory(tmp_path, [FACE], ["a"])[0])


@needs_data
def test_real_datasets_load_and_corrupt_copies_raise():
    for path in (DATA / "damaged").iterdir():
        with pytest.raises(CorruptImageError, match="longer than its header"):
            to_grayscale(path)
    assert orl.has_original_pixels(read_dataset(DATA / "orl").X)
    assert read_dataset(DATA / "CroppedYale").X.shape == (2414, 96 * 84)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server with an archive laid out as ORL's."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with zipfile.ZipFile(tmp_path / "faces.zip", "w") as archive:
        for name in orl.IMAGE_PATHS:
            archive.writestr(f"att_faces/{name}", encode_face("PPM"))
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_fetch_orl_downloads_once_and_verifies_hash(server, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    with pytest.raises(InputError, match="pixel hash differs"):
        orl.fetch_orl(cache, f"{server}/faces.zip")
    assert not list(cache.iterdir())
    with pytest.raises(OSError, match=r"Unpack .* so that .*s1.1\.pgm exists"):
        orl.fetch_orl(cache, f"{server}/missing.zip")
    monkeypatch.setattr(orl, "PIXEL_SHA256", sha256(FACE.tobytes() * 400).hexdigest())
    assert read_dataset(orl.fetch_orl(cache, f"{server}/faces.zip")).X.shape == (400, FACE.size)
    assert orl.fetch_orl(cache, f"{server}/missing.zip") == cache / "orl"


def test_exif_orientation_tolerates_mistyped_tag(tmp_path):
    orientation = struct.pack("<HHII", 0x0112, 3, 1, 6)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    make_rotated_image()[0].save(tmp_path / "a.jpg", exif=exif, quality=100)
    np.testing.assert_allclose(to_grayscale(open_image(tmp_path / "a.jpg")), FACE, atol=2)


def test_high_bit_depth_tiffs_share_one_scale(tmp_path):
    image = Image.fromarray(FACE.astype(np.uint16) * 257)
    image.save(tmp_path / "a.tif")
    black_is_zero, white_is_zero = (struct.pack("<HHII", 262, 3, 1, value) for value in (1, 0))
    content = (tmp_path / "a.tif").read_bytes().replace(black_is_zero, white_is_zero)
    (tmp_path / "a.tif").write_bytes(content)
    np.testing.assert_allclose(to_grayscale(tmp_path / "a.tif"), 255 - FACE, atol=1e-3)
    for values in ([[-200, 100]], [[-32768, 32767]]):
        cv2.imwrite(tmp_path / "b.tif", np.int16(values))
        np.testing.assert_allclose(
            to_grayscale(tmp_path / "b.tif"), (np.array(values) + 32768) / 257, 1e-6
        )


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ppm"])
def test_16_bit_color_image_raises_only_if_range_is_lost(name, tmp_path):
    color = np.dstack([FACE.astype(np.uint16)] * 3)
    cv2.imwrite(tmp_path / name, color * 257)
    np.testing.assert_allclose(to_grayscale(tmp_path / name), FACE, atol=1)
    cv2.imwrite(tmp_path / name, color * 4)
    with pytest.raises(CorruptImageError, match="16-bit color"):
        to_grayscale(tmp_path / name)


def test_heic_is_read_upright_or_names_missing_extra(tmp_path, monkeypatch):
    image, tags = make_rotated_image()
    pillow_heif.from_pillow(image.convert("RGB")).save(
        tmp_path / "a.heic", quality=100, exif=tags["exif"].tobytes()
    )
    np.testing.assert_allclose(to_grayscale(open_image(tmp_path / "a.heic")), FACE, atol=4)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(CorruptImageError, match="`photos` extra"):
        to_grayscale(tmp_path / "a.heic")


@pytest.mark.parametrize("splits", [("train", "test"), ("seg_train/seg_train", "Valid")])
def test_split_directories_are_not_classes(splits, tmp_path):
    for split in splits:
        write_image_directory(tmp_path / split, [FACE, FACE], ["bus", "train"])
    assert read_dataset(tmp_path).y.tolist() == ["bus", "train"] * 2
    assert read_dataset(tmp_path / splits[0]).y.tolist() == ["bus", "train"]


@pytest.mark.parametrize(
    "template", ["User.{}.{}.png", "{}_{}.png", "img-{}-{}.png", "{} ({}).png", "{}{}.png"]
)
def test_suggested_pattern_yields_class_labels(template, tmp_path):
    for name, number in product(["ann", "bo"], [1, 2]):
        IMAGE.save(tmp_path / template.format(name, number))
    for bad_pattern in (None, "x{label}"):
        with pytest.raises(InputError, match="pattern=") as error:
            read_dataset(tmp_path, Options(pattern=bad_pattern))
        pattern = literal_eval(str(error.value).rpartition("pattern=")[2])
        labels = read_dataset(tmp_path, Options(pattern=pattern)).y.tolist()
        assert labels == ["ann", "ann", "bo", "bo"]
    assert "the one label" in read_dataset(tmp_path, Options(pattern="(png)")).notes[0]


def test_headerless_image_list_keeps_first_image(tmp_path):
    write_image_directory(tmp_path, [FACE] * 4, list("aabb"))
    (tmp_path / "list.csv").write_text("a/0.png;0\na/1.png;0\nb/2.png;1\nb/3.png;1\n")
    with pytest.raises(InputError, match="no_header=True label='2'"):
        read_dataset(tmp_path / "list.csv", Options(label="0"))
    data = read_dataset(tmp_path / "list.csv", Options(label="2", no_header=True))
    assert data.y.tolist() == list("0011")


def test_oversized_images_raise_unless_resized(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PIXELS_PER_SAMPLE", 1000)
    monkeypatch.setattr(reading, "FIRST_SIZE_CHECK_BYTES", 100)
    write_image_directory(tmp_path, [FACE] * 3, list("abc"))
    assert read_dataset(tmp_path, Options(size=(20, 20))).X.shape == (3, 400)
    with pytest.raises(InputError, match=r"over the limit of 1,000 pixels.*resize="):
        read_dataset(tmp_path)


def test_unsupported_image_format_error_suggests_conversion(tmp_path):
    path = tmp_path / "face.png"
    Image.new("L", (8, 8)).save(path, "EPS")
    with pytest.raises(ValueError, match="needs conversion"):
        read_dataset(path, Options(labelled=False))
