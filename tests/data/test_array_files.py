import struct
import sys

import numpy as np
import pytest
from samples import DATA, needs_data
from scipy import io, sparse

from subspan.data import Options, limits, read_dataset
from subspan.exceptions import InputError

X, Y = np.arange(24.0).reshape(6, 4) ** 2, np.array([0, 1, 2, 0, 1, 2])
TEXT_LABELS = np.array(["ann", "bo", "007"])[Y]
LAYOUTS = {
    "standard": ({"X": X, "y": Y}, Y),
    "cai's": ({"fea": X, "gnd": Y[:, None] + 1.0}, Y + 1),
    "row": ({"data": X, "labels": Y[None]}, Y),
    "text": ({"X": X, "Y": TEXT_LABELS}, TEXT_LABELS),
    "one-hot": ({"X": X, "Y": np.eye(3)[Y]}, Y),
    "one-hot columns": ({"X": X.T, "Y": np.eye(3)[Y].T}, Y),
    "columns": ({"X": X.T, "y": Y}, Y),
    "other names": ({"spectra": X, "kind": Y, "version": 2}, Y),
}


def save_v73(path, variables):
    """Write HDF5 as MATLAB does: transposed, behind a 512-byte header."""
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if sparse.issparse(value):
                group = file.create_group(name)
                group.attrs["MATLAB_sparse"] = value.shape[0]
                group["data"], group["ir"], group["jc"] = value.data, value.indices, value.indptr
            elif np.asarray(value).dtype.kind == "U":
                cells = [
                    file.create_dataset(f"#refs#/{i}", data=np.uint16([[ord(c)] for c in text]))
                    for i, text in enumerate(value)
                ]
                for cell in cells:
                    cell.attrs["MATLAB_class"] = np.bytes_("char")
                file.create_dataset(name, data=[[cell.ref for cell in cells]], dtype=h5py.ref_dtype)
            else:
                file[name] = np.atleast_2d(value).T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


WRITERS = {"a.npz": lambda path, v: np.savez(path, **v), "a.mat": io.savemat, "v73.mat": save_v73}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_array_layouts_yield_same_dataset(layout, name, tmp_path):
    WRITERS[name](tmp_path / name, LAYOUTS[layout][0])
    data = read_dataset(tmp_path / name)
    np.testing.assert_array_equal(data.X, X)
    assert data.y.tolist() == LAYOUTS[layout][1].tolist()


@pytest.mark.parametrize("name", ["a.mat", "v73.mat"])
def test_mat_sparse_matrix_stays_sparse(name, tmp_path):
    WRITERS[name](tmp_path / name, {"X": sparse.csc_array(X.T), "y": Y})
    np.testing.assert_array_equal(read_dataset(tmp_path / name).X.toarray(), X)


def test_mat_structs_and_cell_arrays_are_flattened(tmp_path):
    io.savemat(
        tmp_path / "a.mat", {"study": {"X": X, "labels": TEXT_LABELS.astype(object), "who": Y}}
    )
    data = read_dataset(tmp_path / "a.mat", Options(groups="who"))
    assert (data.y.tolist(), data.groups.tolist()) == (TEXT_LABELS.tolist(), Y.tolist())


def test_npy_is_memory_mapped_and_accepts_label_file(tmp_path):
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", TEXT_LABELS)
    (tmp_path / "y.txt").write_text("\n".join(TEXT_LABELS))
    for name in ("y.npy", "y.txt"):
        data = read_dataset(tmp_path / "X.npy", Options(label=str(tmp_path / name)))
        assert isinstance(data.X, np.memmap)
        assert data.y.tolist() == TEXT_LABELS.tolist()
    with pytest.raises(InputError, match="label="):
        read_dataset(tmp_path / "X.npy")


@pytest.mark.parametrize(
    ("variables", "message", "options"),
    [
        ({"a": X, "b": X, "y": Y}, r"a \(6 x 4 float64\), b .* key=", {"key": "b"}),
        ({"X": X, "a": Y, "b": Y}, "label=", {"label": "b"}),
        ({"X": X[:4], "y": Y[:4]}, "samples='rows'", {"samples": "rows"}),
    ],
)
def test_ambiguous_arrays_error_names_option(variables, message, options, tmp_path):
    np.savez(tmp_path / "a.npz", **variables)
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path / "a.npz")
    np.testing.assert_array_equal(read_dataset(tmp_path / "a.npz", Options(**options)).X[:4], X[:4])


def test_object_array_detection_ignores_error_text(tmp_path):
    np.save(tmp_path / "a.npy", X)
    content = (tmp_path / "a.npy").read_bytes().replace(b"'descr': '<f8'", b"'objects': '8'")
    (tmp_path / "a.npy").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.npy is corrupt"):
        read_dataset(tmp_path / "a.npy")


def test_array_without_samples_raises(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((0, 8, 8)))
    with pytest.raises(InputError, match="is 0 x 8 x 8"):
        read_dataset(tmp_path / "a.npy", Options(labelled=False))


def test_non_utf8_labels_raise(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=np.array([b"\xe9", b"a"] * 3))
    with pytest.raises(InputError, match="text in y that is not UTF-8"):
        read_dataset(tmp_path / "a.npz")


def test_object_arrays_are_not_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=TEXT_LABELS.astype(object))
    np.save(tmp_path / "a.npy", X.astype(object))
    for name in ("a.npz", "a.npy"):
        with pytest.raises(InputError, match="never unpickled"):
            read_dataset(tmp_path / name)


@pytest.mark.parametrize("name", WRITERS)
def test_array_files_enforce_uncompressed_size_limit(name, tmp_path, monkeypatch):
    WRITERS[name](tmp_path / name, {"X": X, "y": Y})
    monkeypatch.setattr(limits, "MAX_UNCOMPRESSED_BYTES", 100)
    with pytest.raises(InputError, match="over the limit"):
        read_dataset(tmp_path / name)


@needs_data
@pytest.mark.parametrize("name", ["ORL_32x32", "Yale_32x32", "YaleB_32x32", "PIE_pose27", "COIL20"])
def test_flattened_images_get_inferred_shape(name):
    data = read_dataset(DATA / "matlab" / f"{name}.mat")
    assert (data.image_shape, data.transposed) == ((32, 32), True)


def encode_matlab_string(name):
    """Return the variable that MATLAB writes for a string object, whose text it keeps elsewhere."""

    def pack_element(type_code, content):
        return struct.pack("<II", type_code, len(content)) + content + bytes(-len(content) % 8)

    def pack_matrix(type_code, *parts):
        return pack_element(14, pack_element(6, struct.pack("<II", type_code, 0)) + b"".join(parts))

    handle = pack_matrix(
        13,
        pack_element(5, struct.pack("<ii", 1, 1)),
        pack_element(1, b""),
        pack_element(6, bytes(4)),
    )
    return pack_matrix(17, *(pack_element(1, text) for text in (name, b"MCOS", b"string")), handle)


def test_mat_objects_are_skipped(tmp_path):
    io.savemat(tmp_path / "a.mat", {"X": X, "y": Y})
    with (tmp_path / "a.mat").open("ab") as file:
        file.write(encode_matlab_string(b"author") + encode_matlab_string(b"site"))
    np.testing.assert_array_equal(read_dataset(tmp_path / "a.mat").X, X)
    with pytest.raises(InputError, match=r"site in .* MATLAB objects"):
        read_dataset(tmp_path / "a.mat", Options(label="site"))


def test_mat_v73_accepts_struct_in_cell_and_empty_sparse_matrix(tmp_path):
    h5py = pytest.importorskip("h5py")
    save_v73(tmp_path / "a.mat", {"X": X, "y": Y, "zeros": sparse.csc_array((3, 2))})
    with h5py.File(tmp_path / "a.mat", "a") as file:
        del file["zeros/data"], file["zeros/ir"]
        inner = file.create_group("#refs#/a")
        file.create_dataset("cell", data=[[inner.ref]], dtype=h5py.ref_dtype)
    np.testing.assert_array_equal(read_dataset(tmp_path / "a.mat").X, X)


@pytest.mark.parametrize("container", [np.array, sparse.csc_array])
def test_array_missing_values_are_counted(container, tmp_path):
    io.savemat(
        tmp_path / "a.mat", {"X": container(np.where(np.isin(X, [25, 36]), np.nan, X)), "y": Y}
    )
    with pytest.raises(InputError, match=r"2 missing values, in 1 of 6 .* sample 1, feature 1"):
        read_dataset(tmp_path / "a.mat")


def test_mat_v73_without_h5py_names_extra(tmp_path, monkeypatch):
    (tmp_path / "a.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match=r"^Reading .*a\.mat.* needs h5py.*`hdf5` extra\.$"):
        read_dataset(tmp_path / "a.mat")
