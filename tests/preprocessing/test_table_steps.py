"""The steps for tables: against their equations, in files, in ONNX and on the command line."""

import io
import json
import stat
import tracemalloc

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import subspan
from subspan import (
    LDA,
    MSC,
    PQN,
    SNV,
    Fill,
    Log,
    ParetoScale,
    SavitzkyGolay,
    StandardScale,
    TotalSum,
    WavelengthRange,
)
from subspan.data import Dataset
from subspan.exceptions import InputError
from subspan.preprocessing import imputation
from subspan.preprocessing.registry import apply_stateless_steps, parse_steps, preprocess_dataset

RNG = np.random.default_rng(0)
WAVELENGTHS, Y = 1100 + 4.0 * np.arange(14), np.arange(40) % 2
X = np.float32(RNG.lognormal(size=(40, 14)) + np.outer(Y, WAVELENGTHS > 1130)).astype(float)
X[RNG.random(X.shape) < 0.1] = 0
X_NAN = np.where(RNG.random(X.shape) < 0.15, np.nan, X)
TRAIN, TEST = X[:30], X[30:]


def apply_snv(x):
    return (x - x.mean()) / x.std(ddof=1)


def apply_msc(x):
    b, a = np.polyfit(TRAIN.mean(axis=0), x, 1)
    return (x - a) / b


def make_savgol_filter(window, order, derivative):
    def evaluate_fit(x, i):
        near = sorted(range(len(x)), key=lambda j: abs(j - i))[:window]
        return np.polynomial.Polynomial.fit(near, x[near], order).deriv(derivative)(i)

    return lambda x: [evaluate_fit(x, i) for i in range(len(x))]


def apply_pqn(x):
    reference = np.median([row / row.sum() for row in TRAIN], axis=0)
    return x / np.median([v / r for v, r in zip(x, reference, strict=True) if v > 0 and r > 0])


EQUATIONS = [
    (SNV(), apply_snv),
    (MSC(), apply_msc),
    *((SavitzkyGolay(*s), make_savgol_filter(*s)) for s in [(5, 2, 0), (7, 2, 1), (9, 3, 2)]),
    (WavelengthRange(1120, 1108, WAVELENGTHS), lambda x: x[2:6]),
    (Log(), lambda x: np.log([max(v, TRAIN[TRAIN > 0].min() / 2) for v in x])),
    (Log(1), np.log1p),
    (TotalSum(), lambda x: x / x.sum()),
    (PQN(), apply_pqn),
    (StandardScale(), lambda x: (x - TRAIN.mean(axis=0)) / TRAIN.std(axis=0)),
    (ParetoScale(), lambda x: (x - TRAIN.mean(axis=0)) / np.sqrt(TRAIN.std(axis=0))),
]
FILLS = [Fill("median"), Fill("min"), Fill("knn")]
STEPS = [step for step, _ in EQUATIONS] + FILLS


def format_test_id(value):
    return repr(value)[:40] if hasattr(value, "fit") else ""


@pytest.mark.parametrize(("step", "equation"), EQUATIONS, ids=format_test_id)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_table_step_matches_equation(step, equation, container):
    result = clone(step).fit(container(TRAIN)).transform(container(TEST))
    assert sparse.issparse(result) == (container is not np.array and step._can_stay_sparse())
    np.testing.assert_allclose(
        sparse.csr_array(result).toarray(), [*map(equation, TEST)], atol=1e-9
    )


@pytest.mark.parametrize("step", FILLS, ids=format_test_id)
def test_fill_imputes_from_training_samples(step):
    train, expected = X_NAN[:30], X_NAN[30:].copy()
    for i, j in np.argwhere(np.isnan(expected)):
        donors = train[~np.isnan(train[:, j])]
        distances = np.nanmean(((donors - X_NAN[30 + i]) / np.nanstd(train, axis=0)) ** 2, axis=1)
        nearest = donors[np.argsort(distances)[:5], j].mean()
        fills = {"median": np.median(donors[:, j]), "min": donors[:, j].min(), "knn": nearest}
        expected[i, j] = fills[step.strategy]
    np.testing.assert_allclose(clone(step).fit(train).transform(X_NAN[30:]), expected, atol=1e-12)
    assert clone(step).fit_transform([[1, np.nan], [2, np.nan]]).tolist() == [[1, 0], [2, 0]]


def test_knn_fill_does_not_hold_all_pairwise_distances(monkeypatch):
    monkeypatch.setattr(imputation, "DISTANCE_BLOCK_MEGABYTES", 1)
    samples = np.random.default_rng(0).normal(size=(2000, 3))
    samples[::2, 0] = np.nan
    step = Fill("knn").fit(samples)
    step.transform(samples[:2])  # imports the imputer
    tracemalloc.start()
    step.transform(samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1000 * 2000 / 2


@given(st.floats(1e-3, 1e3), st.floats(-100, 100))
def test_normalizers_are_invariant_to_scatter_and_dilution(gain, baseline):
    for step, shift in [(SNV(), baseline), (MSC(), baseline), (TotalSum(), 0), (PQN(), 0)]:
        expected = step.fit(TRAIN).transform(TEST)
        np.testing.assert_allclose(step.transform(gain * TEST + shift), expected, atol=1e-6)


@pytest.mark.parametrize("step", STEPS, ids=format_test_id)
def test_is_stateful_matches_behavior(step):
    samples = X_NAN if isinstance(step, Fill) else X
    results = [clone(step).fit(part).transform(samples) for part in (samples[:15], samples[15:])]
    assert step.is_stateful == (not np.array_equal(*results))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "step",
    [SNV(), MSC(), SavitzkyGolay(1, 0), Log(), TotalSum(), ParetoScale(), Fill(), Fill("knn")],
    ids=format_test_id,
)
def test_table_step_passes_estimator_checks(step):
    assert "failed" not in {result["status"] for result in check_estimator(step)}


@pytest.mark.parametrize("step", STEPS, ids=format_test_id)
def test_table_step_saves_loads_and_exports(step, tmp_path):
    samples = X_NAN if isinstance(step, Fill) else X
    blank = np.nan if isinstance(step, Fill) else 0
    test = np.vstack([samples[30:], np.full(14, blank), np.full(14, np.float32(0.1))])
    model = make_pipeline(clone(step), subspan.PCA()).fit(samples[:30])
    subspan.save(model, tmp_path / "m")
    np.testing.assert_array_equal(
        subspan.load(tmp_path / "m").transform(test), model.transform(test)
    )
    subspan.export(model, tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")
    [actual] = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": np.float32(test)})
    np.testing.assert_allclose(actual, model.transform(test), rtol=1e-5, atol=1e-6)
    for name in ("m", "m.onnx"):
        private = stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
        assert private == (getattr(step, "strategy", None) == "knn")


def test_wavelength_range_parses_and_keeps_feature_names():
    frame = pd.DataFrame(X[:, :4], columns=["X1100", "1104,5", "1108 nm", "1.2e+03"])
    pipeline = make_pipeline(WavelengthRange(1104, 1110), SNV()).set_output(transform="pandas")
    assert list(pipeline.fit_transform(frame).columns) == ["1104,5", "1108 nm"]


def test_failed_fit_keeps_previous_state():
    step = Log().fit(X)
    with pytest.raises(InputError, match=r"Negative values .* before any step that centers"):
        step.fit(-X[:, :3])
    assert step.transform(X).shape == X.shape


def test_apply_stateless_steps_defers_stateful_steps():
    data = Dataset("t", X, Y, feature_names=[f"{wave:g}" for wave in WAVELENGTHS])
    specs = parse_steps("range=1104-1140,savgol=5:2:1,msc,unit,pareto")
    prepared, rest = apply_stateless_steps(specs, data)
    assert prepared.feature_names == data.feature_names[1:11]
    assert [type(step) for step in rest] == [MSC, subspan.UnitLength, ParetoScale]
    assert not hasattr(rest[0], "reference_")
    np.testing.assert_allclose(
        clone(rest).fit_transform(prepared.X), preprocess_dataset(specs, data).X
    )
    assert apply_stateless_steps(parse_steps("log=1,snv"), data)[1] is None
    assert type(apply_stateless_steps(parse_steps("snv", "min"), data)[1][0]) is Fill


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X_NAN, [f"s{i}" for i in range(40)], [f"{wave:g}" for wave in WAVELENGTHS])
    labeled = frame.assign(label=np.array(["a", "b"])[Y])
    labeled[:30].to_csv("missing.csv")
    labeled.fillna(1).to_csv("complete.csv")
    labeled[30:].T.to_csv("transposed.csv")
    return frame


def test_cli_preprocessing_matches_python_api(cli, frame):
    steps = "--fill", "knn", "--preprocess", "range=1120-1152,pqn,log,standard"
    code, _, stderr = cli(
        "fit", "missing.csv", *steps, "--method", "lda", "-o", "m", "--report", "r"
    )
    assert (code, "Found 2 classes in missing.csv: a (15), b (15)." in stderr) == (0, True)
    pipeline = make_pipeline(Fill("knn"), WavelengthRange(1120, 1152, WAVELENGTHS), PQN(), Log())
    expected = (
        make_pipeline(pipeline, StandardScale(), LDA())
        .fit(X_NAN[:30], Y[:30])
        .transform(X_NAN[30:])
    )
    np.testing.assert_allclose(subspan.load("m").transform(frame[30:]), expected, atol=1e-9)
    points = pd.read_csv(
        io.StringIO(cli("transform", "m", "transposed.csv", "--samples", "columns")[1])
    )
    np.testing.assert_allclose(points[["direction1"]], expected, atol=1e-9)
    assert points["sample"].tolist() == frame.index[30:].tolist()
    assert pd.read_csv("r/importances.csv")["feature"].tolist() == WAVELENGTHS[5:].tolist()
    assert json.loads(cli("info", "m", "--json")[1])["holds_training_rows"]
    assert cli("audit", "missing.csv", *steps)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit missing.csv -o n", "Pass --fill median|min|knn"),
        ("transform m missing.csv", "Fit it again with --fill median|min|knn"),
        ("transform m complete.csv --fill min", "not fitted with --fill min"),
        ("transform m transposed.csv", "Pass --samples columns"),
        ("fit digits -o n --fill min", "--fill does not apply"),
        ("train complete.csv -o n --fill min", "--fill does not apply"),
        ("fit complete.csv -o n --header --no-header", "--header or --no-header, not both"),
        ("fit complete.csv -o sheet.csv --metadata sheet.csv --force", "is an input"),
        ("fit complete.csv -o n --preprocess range=1-2", "They run from 1100 to 1152"),
        ("fit complete.csv -o n --preprocess range", "range=LOW-HIGH"),
        ("fit complete.csv -o n --preprocess savgol=4", "odd window"),
        ("fit complete.csv -o n --preprocess savgol=15", "must not exceed the 14 feature(s)"),
        ("fit complete.csv -o n --preprocess snv,log", "Negative values"),
        ("fit digits -o n --preprocess range=1-2", "needs the wavelengths"),
    ],
)
def test_cli_preprocessing_errors_exit_with_hint(arguments, message, cli, frame):
    frame.to_csv("sheet.csv")
    subspan.PCA(2).fit(frame.fillna(1)).save("m")
    code, _, error = cli(*arguments.split())
    assert code == 2
    assert message in error
