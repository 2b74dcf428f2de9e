"""Model files that release 0.3.0 wrote with `model_files/generate.py`, and their outputs.

Neither is ever regenerated.
"""

from pathlib import Path

import numpy as np
import pytest
from model_files import generate

import subspan
from subspan.classification.views import VIEWS
from subspan.serialization import model_file
from subspan.serialization.dataset_pipeline import DatasetPipeline
from subspan.serialization.migrations import migrate_state

DIRECTORY = Path(__file__).parent.parent / "model_files" / "v3"
PATHS = sorted(DIRECTORY.glob("*.subspan"))
with np.load(DIRECTORY / "inputs.npz") as inputs, np.load(DIRECTORY / "outputs.npz") as outputs:
    INPUTS, RECORDS = dict(inputs), dict(outputs)

pytestmark = pytest.mark.filterwarnings("ignore:The (probabilities are not|model gives no p-)")


@pytest.mark.parametrize("name", [p.stem for p in PATHS if p.stem not in generate.FIT_COMMANDS])
def test_python_model_outputs_are_unchanged(name, request):
    if "network" in name:
        request.getfixturevalue("networks")
    X = generate.get_input(INPUTS, str(RECORDS[f"{name}/input"]))
    tolerance = 1e-2 if "network" in name else 2e-3  # float32 features vary by CPU
    for key, actual in generate.compute_outputs(
        subspan.load(DIRECTORY / f"{name}.subspan"), X
    ).items():
        expected = RECORDS[f"{name}/outputs/{key}"]
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=key)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=key)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_resave_writes_same_keys_and_values(path, tmp_path):
    if path.stem in generate.FIT_COMMANDS:
        DatasetPipeline.from_file(path).save(tmp_path / "model")
    else:
        subspan.save(subspan.load(path), tmp_path / "model")
    actual, _ = model_file.read_state(tmp_path / "model")
    np.testing.assert_equal(actual, migrate_state(*model_file.read_state(path)))


def test_files_cover_every_saveable_class_and_current_view():
    text = "".join(str(model_file.read_state(path)[0]) for path in PATHS)
    for name in subspan.__all__:
        assert f"'class': '{name}'" in text or not hasattr(getattr(subspan, name), "save")
    for name, view in VIEWS.items():
        assert f"'name': '{name}'" in text or not view.layouts
