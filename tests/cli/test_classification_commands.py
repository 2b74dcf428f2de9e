"""The fit, predict and audit commands on tables and images."""

import csv
import io
import json
import stat
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import make_blobs, make_faces, write_image_directory

import subspan
from subspan.evaluation import diagnostics, plots

WAVELENGTHS = [str(1100 + 4 * i) for i in range(12)]
OILS = np.array(["olive", "=soy", "007"])


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def spectra():
    """Write the training table to known.csv, and return it and a test table."""
    X, y = make_blobs(90, 12, c=3, separation=2)
    frame = pd.DataFrame(X, columns=WAVELENGTHS).assign(label=OILS[y])
    frame.insert(0, "id", [f"s{i}" for i in range(90)])
    frame[:60].to_csv("known.csv", index=False)
    return frame[:60], frame[60:].reset_index(drop=True)


def parse_csv(stdout):
    return list(csv.DictReader(io.StringIO(stdout)))


@pytest.mark.parametrize("options", [[], ["--method", "lda"], ["--preprocess", "unit"]], ids=str)
def test_predict_matches_python_api_with_reordered_columns(options, cli, spectra, tmp_path):
    exit_code, stdout, stderr = cli("fit", "known.csv", "--classify", "-o", "m", *options)
    assert exit_code == 0
    assert "Held-out accuracy 100.0% on 60 samples, where chance gives 33.3%" in stdout
    assert "stores training samples" in stderr
    assert stat.S_IMODE((tmp_path / "m").stat().st_mode) == 0o600

    new_data = spectra[1].drop(columns="label")
    new_data.loc[0, WAVELENGTHS] = 50 * np.cos(np.arange(12))
    new_data.iloc[:, ::-1].to_csv("new.csv", index=False)
    rows, model = parse_csv(cli("predict", "m", "new.csv", "--reject", 0.05)[1]), subspan.load("m")
    assert list(rows[0]) == [
        *("id", "predicted", "probability", "p_value", "status"),
        *("probability_007", "probability_=soy", "probability_olive"),
    ]
    assert [row["predicted"].lstrip("'") for row in rows] == model.predict(
        new_data[WAVELENGTHS]
    ).tolist()
    actual = np.array([[row["probability_olive"], row["p_value"]] for row in rows], float)
    expected = [
        model.predict_proba(new_data[WAVELENGTHS])[:, 2],
        model.score_samples(new_data[WAVELENGTHS]),
    ]
    np.testing.assert_allclose(actual.T, expected, atol=1e-9)
    assert rows[0]["status"] == "unknown"
    assert sum(row["status"] == "ok" for row in rows) >= 25
    assert "unknown" not in cli("predict", "m", "new.csv", "--reject", 0)[1]
    assert json.loads(cli("info", "m", "--json")[1])["holds_training_rows"]


def test_predict_reports_sample_and_specimen_accuracy(cli, spectra):
    cli("fit", "known.csv", "--classify", "-o", "m")
    new_data = spectra[1].assign(jar=[f"j{i % 6}" for i in range(30)], status="fresh")
    new_data.loc[0, WAVELENGTHS] = new_data.loc[1, WAVELENGTHS]
    new_data.loc[28, ["label", "jar"]], new_data.loc[29, ["label", "jar"]] = ["", ""], ["palm", ""]
    new_data.to_csv("new.csv", index=False)
    stdout = cli("predict", "m", "new.csv", "--groups", "jar", "-o", "out.csv")[1]
    assert "27 of the 28 labeled samples" in stdout
    assert "6 of the 6 labeled specimens" in stdout
    assert "labels that the model lacks (palm)" in stdout
    first = pd.read_csv("out.csv").loc[0]
    assert first[["predicted", "group_predicted"]].tolist() == ["'=soy", "olive"]
    assert first[["input_status", "status"]].tolist() == ["fresh", "ok"]


def test_predict_matches_float_labels_to_integer_classes(cli):
    X, y = make_blobs(40, 2, c=2, separation=9)
    frame = pd.DataFrame(X, columns=["a", "b"])
    subspan.AutoClassifier().fit(frame, y).save("m")
    frame.assign(kind=y * 1.0).to_csv("t.csv", index=False)
    assert "40 of the 40" in cli("predict", "m", "t.csv", "--label", "kind")[2]


def test_fit_and_predict_accept_image_directories(cli, tmp_path):
    images, names = make_faces(3, 8, (24, 20))
    write_image_directory(tmp_path / "known", images[::2], names[::2])
    write_image_directory(tmp_path / "new", images[1::2], names[1::2])
    options = "--classify", "--preprocess", "unit", "--report", "r"
    assert cli("fit", "known", "-o", "m", *options)[0] == 0
    assert "12 of the 12" in cli("predict", "m", "new")[2]
    assert len(pd.read_csv("r/importances.csv")) == 480


def test_predict_warns_if_trained_on_one_sample_per_class(cli, spectra):
    spectra[0][:3].to_csv("three.csv", index=False)
    assert "No sample could be held out" in cli("fit", "three.csv", "--classify", "-o", "m")[1]
    _, stdout, stderr = cli("predict", "m", "known.csv")
    assert "not calibrated" in stderr
    assert {row["p_value"] for row in parse_csv(stdout)} == {""}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict projection known.csv", "subspan fit DATA --classify"),
        ("transform ensemble known.csv", "subspan predict"),
        ("predict ensemble short.csv", "lacks columns that the model needs: 1100"),
        ("predict ensemble known.csv -o known.csv", "is an input"),
        ("predict ensemble known.csv -o out.txt", "suffix of out.txt must be .csv"),
        ("export ensemble -o ensemble", "is an input"),
        ("fit known.csv -o m --classify --components 2", "needs one --method"),
        ("fit known.csv -o m --balanced", "needs --classify"),
    ],
)
def test_commands_reject_invalid_arguments(arguments, message, cli, spectra):
    cli("fit", "known.csv", "-o", "projection")
    cli("fit", "known.csv", "--classify", "-o", "ensemble")
    spectra[1].drop(columns="1100").to_csv("short.csv", index=False)
    exit_code, _, stderr = cli(*arguments.split())
    assert exit_code == 2
    assert message in stderr


@pytest.mark.usefixtures("spectra")
def test_fit_classify_fits_lmts_at_most_six_times(cli, monkeypatch):
    calls, original_fit = [], subspan.LMTS.fit

    def record_fit(self, *arguments, **options):
        calls.append(self)
        return original_fit(self, *arguments, **options)

    monkeypatch.setattr(subspan.LMTS, "fit", record_fit)
    exit_code, stdout, _ = cli("fit", "known.csv", "--classify", "--method", "lmts", "-o", "m")
    assert exit_code == 0
    assert "100.0% on 60" in stdout  # every sample was cross-validated
    assert 1 < len(calls) <= 6  # all samples, and five folds


def test_train_on_table_suggests_fit(cli, spectra):
    assert "fit DATA --classify" in cli("train", "known.csv", "-o", "m")[2]


@pytest.mark.parametrize("options", [[], ["--classify"]], ids=str)
def test_fit_report_lists_every_feature(options, cli, spectra, tmp_path):
    frame = spectra[0].copy()
    frame[WAVELENGTHS] = np.random.default_rng(0).normal(size=(60, 12))
    frame["1112"] += 4 * (frame["label"] == "olive")
    frame.to_csv("known.csv", index=False)
    assert cli("fit", "known.csv", "-o", "m", "--report", "r", *options)[0] == 0
    table = pd.read_csv("r/importances.csv", dtype={"feature": str}, index_col="feature")
    assert table.index.tolist() == WAVELENGTHS
    assert (table["importance"].idxmax(), table.loc["1112", "stability"]) == ("1112", 1)
    assert "Wavelength" in (tmp_path / "r/importances.svg").read_text()
    assert "Held-out accuracy" in (tmp_path / "r/scores.svg").read_text()


@pytest.mark.parametrize("options", ["", "--classify", "--method dcv", "--classify --method dcv"])
@pytest.mark.parametrize("replicates", [1, 3])
def test_fit_reports_chance_accuracy_on_noise(options, replicates, cli):
    X, y = (part.repeat(replicates, axis=0) for part in make_blobs(24, 120, c=2, separation=0))
    X += 0.01 * np.random.default_rng(0).normal(size=X.shape)
    pd.DataFrame(X).add_prefix("gene").assign(label=y).to_csv("noise.csv", index=False)
    _, stdout, stderr = cli("fit", "noise.csv", "-o", "m", *options.split())
    assert ("replicates of 24 specimens" in stderr) == (replicates > 1)
    assert "feature names" not in stderr
    assert "could be chance" in stdout
    assert "gene" not in stdout


@pytest.mark.parametrize(("separation", "minimum", "maximum"), [(0, 0, 0.8), (0.5, 2, 99)])
def test_out_of_fold_embedding_separates_only_separable_classes(
    separation, minimum, maximum, monkeypatch
):
    monkeypatch.setattr(diagnostics, "MAX_REFIT_SAMPLES", 60)
    X, y = make_blobs(80, 300, c=2, separation=separation)
    model = subspan.LMTS().fit(X, y)
    _, out_of_fold = diagnostics.diagnose_fit(model, X, y)
    first, second = (out_of_fold.embedding[y[out_of_fold.indices] == k, 0] for k in (0, 1))
    assert minimum <= abs(first.mean() - second.mean()) / first.std() < maximum


def test_importances_use_the_feature_scales_of_all_samples(monkeypatch):
    X, y = make_blobs(80, 6, c=2)
    model = subspan.LDA().fit(X, y)
    expected = diagnostics.diagnose_fit(model, X, y)[1].feature_importances
    monkeypatch.setattr(diagnostics, "MAX_REFIT_SAMPLES", 40)
    actual = diagnostics.diagnose_fit(model, X, y)[1].feature_importances
    np.testing.assert_array_equal(actual, expected)


def test_plot_classes_handles_long_labels_and_distant_outliers():
    points, y = make_blobs(40, 2, c=2)
    points[0] = 1e6
    figure = Figure(layout="constrained")
    labels, outlier_mask = np.array(["a" * 100, "b"])[y], np.arange(40) == 0
    ax = plots.plot_classes(points, labels, figure.subplots(), ellipses=True, dropped=outlier_mask)
    figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().x1 <= figure.bbox.x1
    assert ax.get_legend().get_texts()[-1].get_text() == "outliers"
    assert len(ax.lines) == 2
    assert ax.get_xlim()[1] < 10


@pytest.fixture
def scans():
    """Write three noisy scans of each of 40 patients, with labels unrelated to the features."""
    rng, patients = np.random.default_rng(0), np.arange(120) // 3
    X = rng.normal(size=(40, 60))[patients] + rng.normal(size=(120, 60))
    frame = pd.DataFrame(X).add_prefix("f").assign(label=OILS[patients % 2])
    frame.insert(0, "sample_id", [f"S{p}_{i % 3 + 1}" for i, p in enumerate(patients)])
    frame.to_csv("scans.csv", index=False)


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize("options", [[], ["--classify"], ["--preprocess", "standard"]], ids=str)
def test_fit_infers_groups_from_sample_ids(options, cli):
    _, stdout, stderr = cli("fit", "scans.csv", "-o", "m", *options)
    assert "Kept 40 groups" in stderr
    assert "could be chance" in stdout
    _, stdout, stderr = cli("fit", "scans.csv", "-o", "m", "--groups", "none", *options)
    assert "Kept" not in stderr
    assert "could be chance" not in stdout


@pytest.mark.usefixtures("scans")
def test_audit_infers_groups_from_sample_ids(cli):
    assert "Kept 40 groups" in cli("audit", "scans.csv")[2]


@pytest.mark.usefixtures("spectra")
def test_fit_imports_custom_method(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "custom_lda.py").write_text("import subspan\n\nclass Custom(subspan.LDA): pass\n")
    assert cli("fit", "known.csv", "--method", "custom_lda.Custom:ridge=1", "-o", "m")[0] == 0
    assert subspan.load("m").learned_by == "Custom"
    exit_code, _, stderr = cli("fit", "known.csv", "--method", "sklearn.svm.SVC", "-o", "other")
    assert (exit_code, "only compare takes it" in stderr) == (2, True)


@pytest.mark.parametrize(("grid", "expects_hint"), [("1/1/2", True), ("2/1/1", False)])
def test_compare_warns_if_best_value_is_at_grid_boundary(grid, expects_hint, cli):
    X, y = make_blobs(120, 12, c=6, separation=2)
    pd.DataFrame(X, columns=WAVELENGTHS).assign(label=y).to_csv("six.csv", index=False)
    stdout = cli("compare", "six.csv", "--methods", f"plsda:n_components={grid}", "--folds", 3)[1]
    assert ("A wider grid" in stdout) == expects_hint
