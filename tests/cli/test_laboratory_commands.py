"""The commands of a diagnostic test and of authentication, and their reports."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import subspan
from subspan.reports import report as report_module
from subspan.reports.figures import ReportFigure


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _skip_figures(monkeypatch):
    """Replace the figures, whose rendering takes most of a report's time, by empty files."""
    monkeypatch.setattr(report_module, "FIGURE_FORMATS", ("svg",))
    monkeypatch.setattr(ReportFigure, "render_formats", lambda *_: {"svg": b""})


def write_cohort(path, n=60, seed=0, **shifts):
    """Write a table in which m0 is higher in cancer, and m1 lower."""
    rng, is_cancer = np.random.default_rng(seed), np.arange(n) % 2 == 0
    frame = pd.DataFrame(rng.normal(20, 1, (n, 8))).add_prefix("m")
    frame[["m0", "m1"]] += np.outer(is_cancer, [2, -2])
    for name, shift in shifts.items():
        frame[name] += shift
    frame.insert(0, "id", [f"={seed}-{i}x" for i in rng.permutation(n)])
    frame["label"] = np.where(is_cancer, "cancer", "<b>well")
    frame.to_csv(path, index=False)
    return frame


def read_results(directory):
    return json.loads(Path(directory, "results.json").read_text("utf-8"))


@pytest.mark.usefixtures("_skip_figures")
def test_fit_reports_diagnostic_scores_and_predict_applies_threshold(cli):
    frame = write_cohort("train.csv")
    options = "--positive", "cancer", "--sensitivity", 0.95, "--preprocess", "log,savgol=3:2"
    exit_code, stdout, _ = cli("fit", "train.csv", *options, "-o", "m", "--report", "fit")
    assert exit_code == 0
    assert re.search(r"Sensitivity 100.0% \(95% interval \d\d.\d% to 100.0%\)", stdout)
    results, table = read_results("fit"), pd.read_csv("fit/out-of-fold.csv")
    assert table.id.tolist() == [f"'{name}" for name in frame.id]
    assert results["auc"] == pytest.approx(
        roc_auc_score(table.label == "cancer", table.probability_cancer)
    )
    assert results["specificity"] == np.mean(table.predicted[1::2] != "cancer")
    assert pd.read_csv("fit/confusion.csv").cancer.sum() == np.sum(table.predicted == "cancer")
    settings = results["settings"]
    assert re.match(r"Log\(\), then SavitzkyGolay\(.*window=3", settings["preprocessing"])
    assert settings["data"] == "train.csv"
    assert settings["command"].startswith("subspan fit train.csv --positive cancer")
    assert json.loads(cli("info", "m", "--json")[1])["threshold"] == results["threshold"]

    write_cohort("new.csv", 200, seed=1)
    assert "shifted" not in cli("predict", "m", "new.csv", "-o", "p.csv", "--report", "new")[2]
    table = pd.read_csv("p.csv")
    is_positive = table.predicted == "cancer"
    assert is_positive.equals(table.probability_cancer >= results["threshold"])
    assert table.probability[is_positive].equals(table.probability_cancer[is_positive])
    assert read_results("new")["sensitivity"] == is_positive[::2].mean() > 0.9


def test_panel_report_is_one_self_contained_file(cli):
    write_cohort("train.csv")
    assert cli("fit", "train.csv", "--panel", 2, "-o", "m", "--report", "r.html")[0] == 0
    assert {path.name for path in Path().iterdir()} == {"train.csv", "m", "r.html"}
    page = Path("r.html").read_text("utf-8")
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    for text in ("Accuracy against panel size", "features by class", "Confusion matrix", "subspan"):
        assert text in page
    assert "<b>" not in page


@pytest.mark.parametrize("options", [[], ["--preprocess", "log,pareto", "--fill", "min"]], ids=str)
def test_panel_predicts_from_its_columns_alone(options, cli):
    frame = write_cohort("train.csv").assign(ward=["east", "east", "west", "west"] * 15)
    frame.to_csv("train.csv", index=False)
    stdout = cli("fit", "train.csv", "--panel", 2, "--positive", "cancer", "-o", "m", *options)[1]
    assert re.search(r"m0 +100.0 +[12]\.\d\d +cancer", stdout)
    assert re.search(r"m1 +100.0 +-[12]\.\d\d +cancer", stdout)
    frame[["m1", "m0"]].to_csv("panel.csv", index=False)
    for name in ("train", "panel"):
        assert cli("predict", "m", f"{name}.csv", "-o", f"{name}-out.csv")[0] == 0
    actual = pd.read_csv("panel-out.csv")
    assert actual.equals(pd.read_csv("train-out.csv")[actual.columns])
    assert set(actual.status) <= {"ok", "unknown"}


def test_panel_with_no_held_out_sample_says_so(cli):
    write_cohort("train.csv", 2)
    exit_code, stdout, _ = cli("fit", "train.csv", "--panel", 2, "-o", "m", "--plot", "p.svg")
    assert (exit_code, "No sample could be held out" in stdout) == (0, True)


def test_panel_after_step_that_combines_features_warns(cli):
    write_cohort("train.csv")[["m0", "m1"]].to_csv("panel.csv", index=False)
    stderr = cli("fit", "train.csv", "--panel", 2, "--preprocess", "snv", "-o", "m")[2]
    assert "SNV combines features" in stderr
    assert "lacks columns" in cli("predict", "m", "panel.csv")[2]


def test_predict_names_features_of_shifted_batch(cli):
    write_cohort("train.csv")
    write_cohort("new.csv", 20, seed=1, m5=4, m6=-6)
    cli("fit", "train.csv", "--classify", "--method", "lda", "-o", "m")
    stderr = cli("predict", "m", "new.csv", "--report", "r.html")[2]
    assert re.search(r"whole batch has shifted.* 2 of the 8 .*: m6 \(-\d\.\d\), m5 \(\+", stderr)
    assert "Largest shifts" in Path("r.html").read_text("utf-8")


@pytest.mark.usefixtures("_skip_figures")
def test_compare_with_test_cohort_reports_ranking_and_keeps_cohort_out(cli):
    write_cohort("train.csv")
    test = write_cohort("test.csv", 40, seed=1, m0=30)
    test.assign(m7=test.m7 + 50 * (test.label == "cancer")).to_csv("test.csv", index=False)
    options = "--methods", "lda", "--rule", "centre", "--preprocess", "pareto", "--groups", "none"
    cli("compare", "train.csv", "--test", "test.csv", *options, "--out", "r")
    assert pd.read_csv("r/recalls.csv").Rows.tolist() == [20, 20]
    cli("fit", "train.csv", "--method", "lda", *options[4:], "-o", "m", "--report", "fit")
    actual, expected = (pd.read_csv(f"{name}/importances.csv") for name in ("r", "fit"))
    pd.testing.assert_frame_equal(actual, expected)

    write_cohort("test.csv", 60, seed=1, m0=8)
    options = "--methods", "logistic:alpha=1", "--positive", "cancer", "--out", "r"
    stdout = cli("compare", "train.csv", "--test", "test.csv", *options)[1]
    assert "the ranking of the samples holds" in stdout
    assert "No method is clearly above chance" not in stdout
    table, (result,) = pd.read_csv("r/out-of-fold.csv"), read_results("r")["results"]
    assert result["auc"] == pytest.approx(
        roc_auc_score(table.label == "cancer", table.score_cancer)
    )
    assert 0.5 < result["auc_interval"][0] < result["auc"]
    assert result["sensitivity"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sensitivity", 0.9], "--positive must name"),
        (["--positive", "Cancer"], "one of <b>well, cancer. Got 'Cancer'"),
        (["--panel", 2, "--method", "lda"], "--panel does not take --method"),
        (["--one-class", "--panel", 2], "--one-class does not take --panel"),
        (["--classify", "--reject", 0.1], "--reject needs --one-class"),
        (["--classify", "--feature-layout", "3x"], "must be auto, sequence"),
        (["--feature-layout", "sequence"], "--feature-layout needs"),
    ],
)
def test_fit_rejects_invalid_options(options, message, cli):
    write_cohort("train.csv")
    exit_code, _, stderr = cli("fit", "train.csv", *options, "-o", "m")
    assert (exit_code, message in stderr, Path("m").exists()) == (2, True, False)


@pytest.mark.usefixtures("_skip_figures")
def test_one_class_accepts_none_one_or_several_classes(cli):
    write_cohort("train.csv", 80)
    assert (
        cli("fit", "train.csv", "--one-class", "--reject", 0.03, "-o", "m", "--report", "fit")[0]
        == 0
    )
    assert pd.read_csv("fit/out-of-fold.csv").p_value_cancer[::2].median() > 0.4
    frame = write_cohort("new.csv", 3).assign(label=["cancer", "", "fake"], jar=["a", "b", "c"])
    frame.iloc[:, 1:9] = 20.0
    frame[["m0", "m1"]] += np.array([[3.5, -3.5], [1, -1], [9, 9]])
    frame.to_csv("new.csv", index=False)
    stdout = cli("predict", "m", "new.csv", "--groups", "jar", "-o", "p.csv", "--report", "new")[1]
    assert "1 of the 1 samples of known classes are accepted" in stdout
    table = pd.read_csv("p.csv", keep_default_na=False)
    assert (
        table.accepted.tolist()
        == table.group_accepted.tolist()
        == ["cancer", "<b>well; cancer", ""]
    )
    assert table.status.tolist() == ["ok", "ok", "unknown"]
    assert table.predicted[[0, 2]].tolist() == ["cancer", ""]
    results = read_results("new")
    assert results["settings"]["reject"] == 0.03
    assert results["classes"]["cancer"]["specificity"] == 1


def test_one_class_rejects_empty_labels(cli):
    frame = write_cohort("train.csv", 20)
    frame.assign(label=frame.label.mask(frame.index < 4, "")).to_csv("train.csv", index=False)
    exit_code, _, stderr = cli("fit", "train.csv", "--one-class", "-o", "m")
    assert (exit_code, "--where 'label!='" in stderr) == (2, True)


def test_genuine_samples_need_one_class_option_and_no_labels(cli):
    frame = write_cohort("train.csv")[::2]
    frame.to_csv("train.csv", index=False)
    assert "pass --one-class" in cli("fit", "train.csv", "--classify", "-o", "m")[2]
    scans = frame.drop(columns=["label", "id"]).assign(jar=[f"j{i // 3}" for i in range(30)])
    scans.to_csv("train.csv", index=False)
    options = "--one-class", "--id", "jar", "-o", "m", "--plot", "d.svg"
    assert "Kept 10 groups" in cli("fit", "train.csv", *options)[2]
    assert "Distance from member" in Path("d.svg").read_text("utf-8")


def test_predict_warns_of_replicates_in_training_group_column(cli):
    frame = write_cohort("train.csv").assign(jar=[f"j{i % 20}" for i in range(60)])
    frame.to_csv("train.csv", index=False)
    frame[:20].to_csv("single.csv", index=False)
    cli("fit", "train.csv", "--panel", 2, "--groups", "jar", "-o", "m")
    assert "pass --groups jar" in cli("predict", "m", "train.csv")[2]
    assert "--groups" not in cli("predict", "m", "train.csv", "--groups", "jar")[2]
    assert "--groups" not in cli("predict", "m", "single.csv")[2]


def test_transform_names_classifier_without_projection(cli):
    write_cohort("train.csv", 12)
    cli("fit", "train.csv", "--panel", 2, "-o", "m")
    assert "no projection (PanelClassifier)" in cli("transform", "m", "train.csv")[2]


@pytest.mark.parametrize(
    ("text", "expected", "summary"),
    [
        ("sequence", "sequence", "8 features as a sequence."),
        ("2x4", (2, 4), "8 features as an image of 2x4x1."),
        ("unordered", "unordered", "8 features."),
    ],
)
def test_feature_layout_option_reaches_model_and_summary(text, expected, summary, cli):
    write_cohort("train.csv", 12)
    assert summary in cli("fit", "train.csv", "--one-class", "--feature-layout", text, "-o", "m")[1]
    assert subspan.load("m").feature_layout == expected
