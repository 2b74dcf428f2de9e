"""Model files that release 0.2.0 wrote with `model_files/generate.py`, and their outputs.

Neither is ever regenerated.
"""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from model_files import generate

import subspan
from subspan.classification.views import VIEWS
from subspan.serialization import model_file
from subspan.serialization.dataset_pipeline import DatasetPipeline
from subspan.serialization.migrations import migrate_state

DIRECTORY = Path(__file__).parent.parent / "model_files" / "v2"
NAMES = sorted(path.stem for path in DIRECTORY.glob("*.subspan"))
with np.load(DIRECTORY / "inputs.npz") as inputs, np.load(DIRECTORY / "outputs.npz") as outputs:
    INPUTS, RECORDS = dict(inputs), dict(outputs)

pytestmark = pytest.mark.filterwarnings("ignore:The (probabilities are not|model gives no p-)")


def get_path(name):
    """Return the path of the committed model file `name`."""
    return DIRECTORY / f"{name}.subspan"


def get_records(name, section):
    """Return the recorded arrays of one `section` of the model `name`, by key."""
    prefix = f"{name}/{section}/"
    return {key.removeprefix(prefix): v for key, v in RECORDS.items() if key.startswith(prefix)}


def get_tolerance(name):
    """Return the tolerance for `name`. Float32 images and quantized networks vary by CPU."""
    if "network" in name:
        return 1e-2
    return 1e-3 if any(word in name for word in ("faces", "images", "fit-")) else 1e-8


def assert_records_match(actual, expected, tolerance):
    """Assert that floats match within `tolerance`, and all other records exactly."""
    assert expected
    for key, value in expected.items():
        if value.dtype.kind == "f":
            np.testing.assert_allclose(actual[key], value, tolerance, tolerance, err_msg=key)
        else:
            np.testing.assert_array_equal(actual[key], value, err_msg=key)


def resave_model(name, path):
    """Load a committed file and write it to `path`, with any input schema that it stores."""
    if name in generate.FIT_COMMANDS:
        DatasetPipeline.from_file(get_path(name)).save(path)
    else:
        subspan.save(subspan.load(get_path(name)), path)
    return path


@pytest.mark.parametrize("name", [name for name in NAMES if name not in generate.FIT_COMMANDS])
def test_python_model_outputs_are_unchanged(name, request):
    if "network" in name:
        request.getfixturevalue("networks")
    X = generate.get_input(INPUTS, str(RECORDS[f"{name}/input"]))
    actual = generate.compute_outputs(subspan.load(get_path(name)), X)
    assert_records_match(actual, get_records(name, "outputs"), get_tolerance(name))


@pytest.mark.parametrize("name", generate.FIT_COMMANDS)
def test_command_line_model_outputs_are_unchanged(name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generate.write_data_files(INPUTS, "test")
    command, data = generate.get_apply_command(name)
    exit_code, output, errors = cli(command, get_path(name), data)
    assert exit_code == 0, errors
    actual, expected = (pd.read_csv(io.StringIO(str(t))) for t in (output, RECORDS[f"{name}/csv"]))
    if "--fill" in generate.FIT_COMMANDS[name][0]:  # a column that release 0.2.0 did not write
        assert actual.pop("imputed").dtype.kind == "i"
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-3, atol=get_tolerance(name))


@pytest.mark.parametrize("name", NAMES)
def test_fitted_attributes_are_unchanged(name):
    actual = generate.collect_attributes(subspan.load(get_path(name)))
    assert_records_match(actual, get_records(name, "attributes"), 1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_resave_writes_same_keys_and_values(name, tmp_path):
    """Detect a renamed stored key, even where the loader would ignore the old one."""
    actual, _ = model_file.read_state(resave_model(name, tmp_path / "model"))
    for node in iter_nodes(actual):
        node.get("defaults", {}).pop("feature_layout", None)  # new in format 3
        node.get("defaults", {}).pop("precision", None)
    np.testing.assert_equal(actual, migrate_state(*model_file.read_state(get_path(name))))


def iter_nodes(state):
    """Yield every dict in a stored state."""
    if isinstance(state, dict):
        yield state
    if isinstance(state, dict | list):
        for child in state.values() if isinstance(state, dict) else state:
            yield from iter_nodes(child)


def test_files_cover_every_saveable_class_view_and_base_learner():
    nodes = [
        node for name in NAMES for node in iter_nodes(model_file.read_state(get_path(name))[0])
    ]
    saveable = {name for name in subspan.__all__ if hasattr(getattr(subspan, name), "save")}
    saveable -= {"BaselineCorrection", "EncodeCategories", "SortWavelengths"}  # new in format 3
    saveable -= {"OneClassClassifier", "PanelClassifier"}
    assert {node.get("class") for node in nodes} >= saveable | {"Pipeline", "LinearMap"}
    stored = {(n["name"], learner["kind"]) for n in nodes for learner in n.get("members", [])}
    released = {name: view for name, view in VIEWS.items() if not view.extractor_class}
    expected = {(name, kind) for name, view in released.items() for kind in view.learner_kinds}
    assert stored == expected | {("levels", "kernel"), ("frequencies", "nearest")}
