"""Tables that are easy to misread, as laboratories write them."""

import numpy as np
import pytest

from subspan.data import Options, read_dataset
from subspan.exceptions import InputError

VALUES = np.random.default_rng(0).uniform(2, 3, (18, 10)).round(3)
LABELS = ["case"] * 6 + ["control"] * 6 + ["treated"] * 6
ID_TABLE = [["sample", "a", "b"], *([f"s{i}", *VALUES[i, :2]] for i in range(18))]


@pytest.fixture
def read_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_read(rows, side_rows=(), **options):
        for name, content in ("data.csv", rows), ("side.csv", side_rows):
            lines = (",".join(map(str, row)) + "\n" for row in content)
            (tmp_path / name).write_text("".join(lines))
        return read_dataset("data.csv", Options(**options))

    return write_and_read


def test_header_detection_ignores_class_named_like_id(read_rows):
    rows = [["a", "b", "status"], *([*VALUES[i, :2], LABELS[i]] for i in range(18))]
    assert read_rows(rows).y.tolist() == LABELS
    sheet = [["Run", "Condition"], *([f"s{i}", LABELS[i]] for i in range(18))]
    assert read_rows(ID_TABLE, sheet, metadata="side.csv").y.tolist() == LABELS


def test_header_detection_raises_on_monotonic_first_sample(read_rows):
    rows = [["kind", *(f"t{i}" for i in range(10))], ["blank", *np.arange(10) / 100]]
    rows += [[LABELS[i], *VALUES[i]] for i in range(18)]
    with pytest.raises(InputError, match=r"Row 2 .* could be a sample"):
        read_rows(rows)
    assert len(read_rows(rows, header=True).y) == 19


@pytest.mark.parametrize(
    ("blank_rows", "message"), [([[""]], r"Line 8 .* no label"), ([], "17 labels")]
)
def test_label_file_heading_does_not_hide_missing_label(read_rows, blank_rows, message):
    labels = [[label] for label in LABELS]
    with pytest.raises(InputError, match=message):
        read_rows(ID_TABLE, [["group"], *labels[:6], *blank_rows, *labels[7:]], label="side.csv")


def test_label_column_takes_precedence_over_metadata(read_rows):
    rows = [[*row, label] for row, label in zip(ID_TABLE, ["Label", *LABELS], strict=True)]
    sheet = [["sample", "batch"], *([f"s{i}", "xy"[i % 2]] for i in range(18))]
    assert read_rows(rows, sheet, metadata="side.csv").y.tolist() == LABELS


def test_label_code_with_missing_value_is_excluded(read_rows):
    codes = ["", *(i // 6 for i in range(1, 18))]
    rows = [["class", "code", "a"], *([LABELS[i], codes[i], VALUES[i, 0]] for i in range(18))]
    assert read_rows(rows).feature_names == ["a"]


def test_transposed_table_rejects_repeated_axis_column(read_rows):
    rows = [["nm", "s1", "nm", "s2"], *([i, VALUES[i, 0], i, VALUES[i, 1]] for i in range(18))]
    with pytest.raises(InputError, match="repeats its first column"):
        read_rows(rows, samples="columns", labelled=False)


def test_headerless_prediction_input_needs_no_label_column(read_rows):
    options = {"no_header": True, "labelled": False, "label": "1", "expected": ["2", "3"]}
    np.testing.assert_array_equal(read_rows(VALUES[:, :2], **options).X, VALUES[:, :2])
