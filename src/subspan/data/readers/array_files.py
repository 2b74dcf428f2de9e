"""Loading the named arrays of a .npy, .npz or .mat file. Nothing is unpickled."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy import io, sparse

from subspan.data.file_errors import reraise_as_format_error
from subspan.data.limits import check_archive_size, check_uncompressed_size
from subspan.utils.extras import require_extra

type ArrayVariable = Any  # a NumPy array, a SciPy sparse matrix, or None for an unreadable object
type Variables = dict[str, ArrayVariable]


def read_variables(path: Path) -> Variables:
    """Read the arrays of a .npy, .npz or .mat file by name. Objects are mapped to None."""
    return {".npy": _read_npy, ".npz": _read_npz}.get(path.suffix.lower(), _read_mat)(path)


def _has_object_dtype(stream: IO[bytes]) -> bool:
    """Return whether the header of a .npy stream declares pickled objects, and close the stream."""
    with stream:
        # Version 3 differs from version 2 only in the encoding of field names.
        is_version_1 = npy.read_magic(stream)[0] == 1
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        return read_header(stream)[2].hasobject


def _read_npy(path: Path) -> Variables:
    """Memory-map a .npy file, as one variable that is named after the file."""
    with reraise_as_format_error(path):
        is_pickled = _has_object_dtype(path.open("rb"))
        return {path.stem: None if is_pickled else npy.open_memmap(path, mode="r")}


def _read_npz(path: Path) -> Variables:
    """Read the arrays of a .npz archive, or its SciPy sparse matrix as the variable X."""
    check_archive_size(path)
    with reraise_as_format_error(path), np.load(path, allow_pickle=False) as archive:
        if {"format", "shape", "data"} <= set(archive.files):
            matrix = sparse.csr_array(sparse.load_npz(path))
            matrix.check_format()
            return {"X": matrix}
        variables = {}
        for name in archive.zip.namelist():
            is_pickled = name.endswith(".npy") and _has_object_dtype(archive.zip.open(name))
            variables[name.removesuffix(".npy")] = None if is_pickled else np.asarray(archive[name])
        return variables


def _read_mat(path: Path) -> Variables:
    """Read the variables of a MATLAB file of any version, after checking their total size."""
    with reraise_as_format_error(path):
        parts = None if io.matlab.matfile_version(path)[0] == 2 else _list_mat_parts(path)
    if parts is None:
        return _read_hdf5_mat(path)
    shapes = [shape for _, listing in parts for _, shape, kind in listing if kind != "sparse"]
    check_uncompressed_size(path, 8 * sum(map(math.prod, shapes)))
    with reraise_as_format_error(path):
        items = [item for part, _ in parts for item in io.loadmat(part, spmatrix=False).items()]
    return dict(_flatten_structs(items))


def _list_mat_parts(path: Path) -> list[tuple[Any, list[Any]]]:
    """Return (source, [(name, shape, class), ...]) pairs that cover a MATLAB file's variables.

    SciPy raises `TypeError` when it lists a MATLAB object. A file that has one is split into one
    source per variable, and the object gets an empty list.
    """
    with suppress(TypeError):
        return [(path, io.whosmat(path))]
    parts = []
    with path.open("rb") as file:
        for _, part in io.matlab.varmats_from_mat(file):
            try:
                parts.append((part, io.whosmat(part)))
            except TypeError:
                parts.append((part, []))
    return parts


def _flatten_structs(items: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, ArrayVariable]]:
    """Yield (name, array) for each MATLAB variable, with struct fields named "struct.field"."""
    for name, value in items:
        if name.startswith("__"):
            continue
        if sparse.issparse(value):
            yield name, value
        elif isinstance(value, io.matlab.MatlabOpaque) and name == "None":
            yield value.item()[0].decode("latin1"), None  # SciPy stores the name in the value
        elif not _is_plain_array(value) or (value.dtype.names and value.size != 1):
            yield name, None
        elif fields := value.dtype.names:
            yield from _flatten_structs((f"{name}.{key}", value[key].item()) for key in fields)
        else:
            yield name, _convert_cell_array(list(value.flat)) if value.dtype == object else value


def _is_plain_array(value: ArrayVariable) -> bool:
    """Return whether `loadmat` gave an array, and not a function, opaque object or error text."""
    return type(value) in (np.ndarray, io.matlab.MatlabObject)


def _convert_cell_array(cells: list[ArrayVariable]) -> ArrayVariable:
    """Convert a MATLAB cell array of scalars or strings to a vector. Return None for any other."""
    is_flat = all(_is_plain_array(c) and c.size == 1 and not c.dtype.hasobject for c in cells)
    return np.array([cell.item() for cell in cells]) if is_flat else None


def _read_hdf5_mat(path: Path) -> Variables:
    """Read the variables of a MATLAB 7.3 (HDF5) file, without following links to other files."""
    require_extra("hdf5", "h5py", f"Reading {path}, a MATLAB 7.3 file,")
    import h5py

    def read_item(item: h5py.Dataset | h5py.Group) -> ArrayVariable:
        """Convert one HDF5 dataset or sparse group to an array, or to None if unsupported."""
        if "MATLAB_sparse" in item.attrs:
            shape = int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
            if "data" not in item:  # all zeros
                return sparse.csc_array(shape)
            parts = tuple(read_item(item[name]).ravel() for name in ("data", "ir", "jc"))
            return None if parts[0].dtype.names else sparse.csc_array(parts, shape)
        is_struct = not isinstance(item, h5py.Dataset)
        if is_struct or item.external or item.is_virtual or "MATLAB_object_decode" in item.attrs:
            return None
        if "MATLAB_empty" in item.attrs:  # the stored values are only the shape
            return np.zeros(0)
        array = item[()].T  # MATLAB is column-major
        if np.bytes_(item.attrs.get("MATLAB_class", b"")) == b"char":
            rows = np.atleast_2d(array).astype("<u2")
            return np.array([row.tobytes().decode("utf-16-le", "replace") for row in rows])
        if array.dtype != object:
            return array
        if h5py.check_string_dtype(item.dtype):
            return item.asstr()[()].astype(str)
        return _convert_cell_array([read_item(file[reference]) for reference in array.flat])

    # h5py parses lazily, so any access to an item can fail.
    with reraise_as_format_error(path), h5py.File(path, "r") as file:
        items: dict[str, h5py.HLObject] = {}
        file.visititems(items.__setitem__)  # skips external links
        check_uncompressed_size(path, sum(getattr(item, "nbytes", 0) for item in items.values()))
        return {
            name.replace("/", "."): read_item(item)
            for name, item in items.items()
            if name[0] != "#"
            and "MATLAB_sparse" not in item.parent.attrs
            and (isinstance(item, h5py.Dataset) or "MATLAB_sparse" in item.attrs)
        }
