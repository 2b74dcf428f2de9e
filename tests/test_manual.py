"""The manual's code blocks, example scripts and links."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import make_blobs, make_faces, write_image_directory

from subspan import exceptions
from subspan.evaluation import SplitWarning

ROOT = Path(__file__).parent.parent
CODE_BLOCK_PATTERN = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES_WITH_CODE = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if CODE_BLOCK_PATTERN.search(page.read_text("utf-8"))
]


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_input_files():
    """Write the images and tables that the code blocks read to the current directory."""
    images, names = make_faces(10, 6)
    write_image_directory(Path("people"), images[:54], names[:54])
    Image.fromarray(images[58]).save("new.jpg")
    X, y = make_blobs()
    table = pd.DataFrame(X).add_prefix("band").assign(kind=y, patient=np.arange(60) // 8)
    table.to_csv("spectra.csv", index=False)
    table[::3].drop(columns="kind").to_csv("new.csv", index=False)


def run_example(name):
    """Run an example script, check its figures against its page, and return its globals."""
    namespace = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    page = (ROOT / "docs" / "examples" / f"{name.replace('_', '-')}.md").read_text("utf-8")
    assert f'--8<-- "examples/{name}.py"' in page
    assert {path.name for path in Path().iterdir()} == set(re.findall(r"\]\((\S+\.png)\)", page))
    return namespace


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=lambda page: str(page.relative_to(ROOT)))
def test_code_blocks_run_in_order(page, cli):
    write_input_files()
    namespace = {"__name__": __name__}
    for language, code in CODE_BLOCK_PATTERN.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, namespace)
        else:
            for line in code.splitlines():
                exit_code, _, stderr = cli(*shlex.split(line, comments=True)[1:])
                assert exit_code == 0, stderr


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_script_has_test(script):
    assert any(name.startswith(f"test_{script.stem}_example_") for name in globals())


def test_dimensionality_reduction_example_ranks_lmts_first_at_nine_components():
    comparison = run_example("dimensionality_reduction")["comparison"]
    accuracies = {
        result.method: np.interp(9, *result.by_dimension) for result in comparison.results
    }
    assert max(accuracies, key=accuracies.get) == "LMTS"
    assert comparison["LDA"].n_components == 9


def test_label_noise_example_keeps_accuracy_and_recovers_labels():
    namespace = run_example("label_noise")
    assert min(namespace["accuracies"]["auto"]) > 95
    assert namespace["accuracies"][None][-1] < 75
    indices = namespace["top_indices"]
    assert (namespace["y_noisy"] != namespace["y_train"])[indices].all()
    assert (namespace["audit"].likelier_labels_ == namespace["y_train"])[indices].all()


def test_data_leakage_example_exceeds_chance_only_without_groups():
    with pytest.warns(SplitWarning):
        ignored, detected, specified = run_example("data_leakage")["intervals"]
    assert ignored[0] > 85
    assert detected[0] < 50 < detected[1]
    assert specified[0] < 50 < specified[1]


def test_chemometrics_example_finds_simulated_bands():
    namespace = run_example("chemometrics")
    importances = namespace["classifier"].feature_importances_
    top_wavelengths = namespace["wavelengths"][np.argsort(-importances)[:6]]
    band_centers = list(namespace["marker_wavelengths"].values())
    is_in_band = np.abs(top_wavelengths[:, None] - band_centers) <= 40
    assert is_in_band.any(axis=0).all()
    assert is_in_band.any(axis=1).all()


@pytest.mark.parametrize("filename", ["README.md", "CHANGELOG.md"])
def test_links_into_manual_resolve(filename):
    """MkDocs validates only the links inside docs/."""
    source = (ROOT / filename).read_text("utf-8")
    for path, anchor in re.findall(r"\]\((docs/[^)#]+)#?([^)]*)\)", source):
        headings = re.findall(r"^#+ (.+)", (ROOT / path).read_text("utf-8"), re.MULTILINE)
        anchors = {re.sub(r"[^\w -]", "", text).replace(" ", "-").lower() for text in headings}
        assert not anchor or anchor in anchors, f"{path}#{anchor}"


def test_api_page_lists_every_exception():
    page = (ROOT / "docs" / "reference" / "api.md").read_text("utf-8")
    expected = {name for name in vars(exceptions) if name.endswith("Error")}
    assert set(re.findall(r"── (\w+)", page)) == expected
