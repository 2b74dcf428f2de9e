"""Matching, sorting and resampling of wavelengths, for DataFrames and on the command line."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import subspan
from subspan import (
    LDA,
    SNV,
    EncodeCategories,
    Fill,
    Log,
    SavitzkyGolay,
    SubspaceClassifier,
    UnitLength,
    WavelengthRange,
)
from subspan.base.axis import find_axes
from subspan.base.resampling import ModelAxis, compute_axis_basis
from subspan.exceptions import InvalidDataError, ResamplingWarning

AXIS = np.linspace(940.12345, 1060.98765, 40)
COARSE_GRID = np.arange(935.0, 1070, 5)
LABELS = np.array(["olive", "soy"] * 10)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 1, (20, 3)) + np.outer(LABELS == "soy", [0, 1, 0])


def make_spectra(axis, name="{:.5f}", width=15):
    peaks = np.exp(-(((axis - np.array([[970], [1000], [1030]])) / width) ** 2))
    return pd.DataFrame(WEIGHTS @ peaks, columns=[name.format(w) for w in axis])


def write_table(path, frame):
    frame.assign(kind=LABELS).to_csv(path, index=False)
    return path


def read_output(result):
    code, output, error = result
    assert code == 0, error
    return pd.read_csv(io.StringIO(output)).select_dtypes("float")


TRAIN = make_spectra(AXIS)
TEXT_SORTED = TRAIN[sorted(TRAIN.columns)]


@pytest.mark.parametrize(
    "names",
    [
        [str(i) for i in range(3, 43)],
        [f"gene_{i}" for i in range(1000, 1400, 10)],
        [str(i) for i in np.random.default_rng(0).choice(9999, 40, replace=False)],
        [f"{mass:.4f}" for mass in np.sort(np.random.default_rng(0).uniform(100, 900, 40))],
        [str(i) for i in np.sort(np.random.default_rng(0).choice(range(500, 560), 40, False))],
    ],
    ids=["sample numbers", "numbered genes", "gene IDs", "picked peaks", "dense IDs"],
)
def test_numbers_that_are_no_axis_are_not_interpolated(names):
    assert not find_axes(names)
    model = SNV().fit(TRAIN.set_axis(names, axis=1))
    with pytest.raises(InvalidDataError, match="feature names should match"):
        model.transform(make_spectra(np.arange(0.5, 10_000, 7)))


@pytest.mark.parametrize("step", [1, 1.15, 1.34, 1.5, 1.6, 2.7])
def test_grid_rounded_to_integers_is_an_axis(step):
    assert find_axes([f"{428 + step * i:.0f}" for i in range(100)])


@pytest.mark.parametrize("name", ["{:.2f}", "X{:.4f}", "{:.0f} nm"])
def test_rounded_names_match_without_interpolation(name):
    model = LDA().fit(TRAIN, LABELS)
    with pytest.warns(ResamplingWarning, match="Matched the model's 40 wavelengths"):
        points = model.transform(make_spectra(AXIS, name).iloc[:, ::-1])
    np.testing.assert_allclose(points, model.transform(TRAIN))


@pytest.mark.parametrize(
    "estimator",
    [LDA(), SubspaceClassifier(LDA()), SNV(), UnitLength(), EncodeCategories()],
    ids=repr,
)
def test_saved_estimator_resamples_frame_with_float_labels(estimator, tmp_path):
    estimator.fit(TRAIN.set_axis(AXIS, axis=1), LABELS).save(tmp_path / "model")
    model = subspan.load(tmp_path / "model")
    apply = getattr(model, "predict_proba", None) or model.transform
    with pytest.warns(ResamplingWarning, match="Resampled .* from 935 to 1065 in steps of 5"):
        actual = apply(make_spectra(COARSE_GRID).set_axis(COARSE_GRID, axis=1))
    np.testing.assert_allclose(actual, apply(TRAIN.set_axis(AXIS, axis=1)), atol=0.02)


@pytest.mark.filterwarnings("ignore:Resampled")
def test_resampling_restores_narrow_peaks_at_any_gain_and_offset():
    expected, coarse = make_spectra(AXIS, width=6), make_spectra(COARSE_GRID, width=6)
    model = WavelengthRange().fit(expected)
    np.testing.assert_allclose(model.transform(coarse), expected, atol=0.01)
    np.testing.assert_allclose(model.transform(coarse / 100 + 7), expected / 100 + 7, atol=1e-4)
    assert model.transform(coarse).min() >= 0

    del model.axis_basis_  # as in a model from release 0.2.0
    linear = np.array([np.interp(AXIS.round(5), COARSE_GRID, x) for x in coarse.to_numpy()])
    np.testing.assert_allclose(model.transform(coarse), linear, atol=1e-12)
    assert np.abs(linear - expected.to_numpy()).max() > 0.1


@pytest.mark.filterwarnings("ignore:Resampled")
def test_resampling_removes_line_broadening():
    broadened = make_spectra(COARSE_GRID, width=10.5) * 10 / 10.5
    expected = make_spectra(AXIS, width=10)
    np.testing.assert_allclose(
        WavelengthRange().fit(expected).transform(broadened), expected, atol=0.01
    )


@pytest.mark.filterwarnings("ignore:Resampled")
def test_resampling_keeps_missing_value_local():
    coarse = make_spectra(COARSE_GRID)
    coarse.loc[3, "1000.00000"] = np.nan
    rows, columns = np.nonzero(np.isnan(WavelengthRange().fit(TRAIN).transform(coarse)))
    assert set(rows) == {3}
    assert columns.tolist() == np.flatnonzero(np.abs(AXIS - 1000) < 5).tolist()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (make_spectra(COARSE_GRID[2:]), "from 945 to 1065 .* never extrapolated"),
        (TRAIN.iloc[:, :-1], "never extrapolated"),
        (TRAIN.drop(columns=TRAIN.columns[7]), "a gap in its grid"),
        (make_spectra(np.delete(COARSE_GRID, range(9, 12))), "no columns between 975 and 995"),
        (make_spectra(np.arange(800, 1200, 40)), "10 times as coarse"),
        (make_spectra(COARSE_GRID, "{} cm-1"), "feature names should match"),
    ],
)
def test_grid_that_does_not_cover_axis_is_rejected(frame, message):
    with pytest.raises(InvalidDataError, match=message):
        SNV().fit(make_spectra(AXIS, "{:.5f} nm")).transform(frame)


def test_resampling_restores_narrow_peaks_at_scattered_wavelengths():
    expected, coarse = make_spectra(AXIS, width=6), make_spectra(COARSE_GRID, width=6)
    names, mask = expected.columns.tolist(), np.isin(np.arange(40), [5, 10, 19, 29])
    axis = ModelAxis.from_names(names, compute_axis_basis(expected, names), mask)
    resampler = axis.match_grid(coarse.columns.tolist())
    actual = resampler.transform(coarse[resampler.input_names].to_numpy())
    np.testing.assert_allclose(actual, expected.loc[:, mask], atol=0.01)


def test_axis_basis_skips_fill_values_and_categories():
    frame = TRAIN.astype("Float64").assign(site="east")
    frame.iloc[0, :2] = [1e300, pd.NA]
    assert np.abs(EncodeCategories().fit(frame).axis_basis_).max() < 2
    assert not hasattr(EncodeCategories().fit((TRAIN > 0.5).astype("category")), "axis_basis_")


def test_pipeline_sorts_frame_before_derivative():
    pipeline = make_pipeline(Fill(), Log(1), SavitzkyGolay(5, 2, 1))
    np.testing.assert_allclose(pipeline.fit_transform(TEXT_SORTED), pipeline.fit_transform(TRAIN))
    assert pipeline.fit(TEXT_SORTED).get_feature_names_out().tolist() == TRAIN.columns.tolist()
    assert not hasattr(SNV().fit(TRAIN.iloc[:, ::-1]), "order_")


@pytest.mark.parametrize(
    "steps", [[SavitzkyGolay(5, 2, 1)], [WavelengthRange(950, 1050), SavitzkyGolay(5, 2, 1)]]
)
def test_onnx_sorts_wavelengths(steps, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    expected = make_pipeline(*steps).fit_transform(TRAIN)
    subspan.export(make_pipeline(*steps).fit(TEXT_SORTED), tmp_path / "model.onnx")
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    (actual,) = session.run(None, {"X": TEXT_SORTED.to_numpy(np.float32)})
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_range_needs_only_its_columns():
    model = WavelengthRange(960, 1040).fit(TRAIN)
    np.testing.assert_array_equal(model.transform(TRAIN.iloc[:, 5:-5]), model.transform(TRAIN))


@pytest.mark.parametrize("options", [[], ["--fill", "median"]])
def test_command_sorts_axis_and_needs_only_range(cli, tmp_path, options):
    outputs, model = [], tmp_path / "model.subspan"
    new = write_table(tmp_path / "new.csv", TRAIN.iloc[:, 5:-5])
    options = ["--label", "kind", "--preprocess", "range=960-1040,savgol=5:2:1", *options]
    for frame in (TRAIN, TEXT_SORTED):
        source = write_table(tmp_path / "train.csv", frame)
        code, summary, _ = cli("fit", source, "--method", "lda", *options, "-o", model)
        assert code == 0
        outputs.append((summary, read_output(cli("transform", model, new))))
        np.testing.assert_allclose(subspan.load(model).transform(frame), outputs[-1][1], atol=1e-5)
    assert outputs[0][0] == outputs[1][0]
    pd.testing.assert_frame_equal(outputs[0][1], outputs[1][1])


@pytest.mark.filterwarnings("ignore:Resampled")
def test_command_resamples_beside_other_features(cli, tmp_path):
    others = {"site": ["east"] * 10 + ["west"] * 10, "moisture": WEIGHTS[:, 0]}
    source = write_table(tmp_path / "train.csv", TRAIN.assign(**others))
    coarse, model = make_spectra(COARSE_GRID[::-1]).assign(**others), tmp_path / "model.subspan"
    cli("fit", source, "--label", "kind", "--method", "pca", "--components", 2, "-o", model)
    result = cli("transform", model, write_table(tmp_path / "new.csv", coarse))
    assert "new.csv: Resampled the spectra" in result[2]
    actual = read_output(result).iloc[:, :2]
    expected = read_output(cli("transform", model, source)).iloc[:, :2]
    np.testing.assert_allclose(actual, expected, atol=0.01)
    np.testing.assert_allclose(subspan.load(model).transform(coarse), actual, atol=1e-5)


def test_command_resamples_every_layout_alike(cli, tmp_path):
    model, coarse = tmp_path / "model.subspan", make_spectra(COARSE_GRID)
    source = write_table(tmp_path / "train.csv", TRAIN)
    cli("fit", source, "--label", "kind", "--method", "lda", "-o", model)
    coarse.to_csv(tmp_path / "rows.csv", index=False)
    coarse.T.add_prefix("s").rename_axis("wavelength").to_csv(tmp_path / "columns.csv")
    coarse.iloc[0].to_csv(tmp_path / "one.txt", header=False)
    expected = read_output(cli("transform", model, tmp_path / "rows.csv"))
    columns = read_output(cli("transform", model, tmp_path / "columns.csv", "--samples", "columns"))
    pd.testing.assert_frame_equal(columns, expected)
    single = read_output(cli("transform", model, tmp_path / "one.txt"))
    pd.testing.assert_frame_equal(single, expected[:1])

    code, _, error = cli("transform", model, write_table(tmp_path / "cut.csv", coarse.iloc[:, 3:]))
    assert code == 2
    assert "never extrapolated" in error


def test_linear_method_without_steps_stays_unsorted(cli, tmp_path):
    source, model = write_table(tmp_path / "train.csv", TEXT_SORTED), tmp_path / "model.subspan"
    cli("fit", source, "--label", "kind", "--method", "lda", "-o", model)
    assert subspan.load(model).feature_names_in_.tolist() == TEXT_SORTED.columns.tolist()
    assert cli("export", model, "-o", tmp_path / "map.csv")[0] == 0


def test_compare_resamples_test_file(cli, tmp_path):
    source = write_table(tmp_path / "train.csv", TRAIN)
    test = write_table(tmp_path / "test.csv", make_spectra(COARSE_GRID))
    code, _, error = cli("compare", source, "--label", "kind", "--test", test, "--methods", "raw")
    assert code == 0
    assert "test.csv: Resampled the spectra" in error


def test_resampling_warning_names_calling_file():
    model = subspan.PanelClassifier(2).fit(TRAIN, LABELS)
    with pytest.warns(ResamplingWarning) as records:
        model.predict(make_spectra(COARSE_GRID))
    assert records[0].filename == __file__
