"""The commands that read data sets: input formats, reports and errors."""

import base64
import csv
import io
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from samples import make_blobs, make_faces, write_image_directory
from scipy.io import savemat

import subspan
from subspan.cli.printing import print_tables
from subspan.reports import coordinates
from subspan.reports.tables import ReportTable

NAMES = ["<b>", "[red]", "$x_1$", "=1+1"]


@pytest.fixture
def table(tmp_path):
    """Write a table whose names and labels look like markup, and return its path and frame."""
    X, y = make_blobs(60, 4, separation=4)
    frame = pd.DataFrame(X, columns=NAMES).assign(kind=np.array(["007", "NA", "=1+1", "-1"])[y])
    frame.insert(0, "id", [f"{i:03}" for i in range(60)])
    frame.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv", frame


def test_cli_import_defers_large_libraries():
    script = "import sys, subspan.cli; print(*{'numpy', 'sklearn', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""


def test_compare_is_reproducible_and_keeps_method_order(cli):
    runs = [
        json.loads(cli("compare", "digits", "--methods", "lmts,raw", "--train", 5, "--json")[1])
        for _ in range(2)
    ]
    assert [result["method"] for result in runs[0]["results"]] == ["lmts", "raw"]
    assert runs[0]["results"][0]["accuracies"] == runs[1]["results"][0]["accuracies"]
    assert 0.8 < runs[0]["results"][0]["accuracy"] < 0.95


def test_compare_writes_escaped_report_and_reusable_splits(cli, tmp_path):
    images, names = make_faces(4, 6)
    images[0] = images[7] // 2 + 60  # so that there is a confusion to draw
    write_image_directory(tmp_path / "<i>faces", images, np.repeat(NAMES, 6))
    options = (
        tmp_path / "<i>faces",
        "--methods",
        "raw,lda",
        "--preprocess",
        "resize=24x20,unit",
        "--json",
    )
    first = json.loads(cli("compare", *options, "--out", tmp_path / "out")[1])
    second = json.loads(cli("compare", *options, "--splits", tmp_path / "out" / "splits.csv")[1])
    assert first["results"][1]["accuracies"] == second["results"][1]["accuracies"]
    html = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;i&gt;faces" in html
    assert "<i>" not in html
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', html))
    embedded_images = b"".join(map(base64.b64decode, re.findall(r'base64,([^"]*)', html)))
    assert b"&lt;b&gt;" in embedded_images or b"$x_1$" in embedded_images
    for name in (
        "scores.csv",
        "scores.tex",
        "results.json",
        "roc.svg",
        "basis.png",
        "confusions.png",
    ):
        assert (tmp_path / "out" / name).stat().st_size
    assert len(names) == first["settings"]["samples"]


def test_compare_on_dask_matches_local_results(cli, table):
    options = "compare", table[0], "--label", "kind", "--methods", "lda", "--repeats", 3, "--json"
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = json.loads(cli(*options, "--scheduler", cluster.scheduler_address)[1])
    assert (
        remote["results"][0]["accuracies"]
        == json.loads(cli(*options)[1])["results"][0]["accuracies"]
    )


def test_fit_and_transform_match_python_api_on_table(cli, table, tmp_path):
    path, frame = table
    model = tmp_path / "model.subspan"
    exit_code, stdout, _ = cli("fit", path, "--label", "KIND", "-o", model, "--components", 2)
    assert exit_code == 0
    assert all(name in stdout for name in NAMES)
    expected = subspan.LMTS(2).fit_transform(frame[NAMES], frame["kind"])
    np.testing.assert_allclose(subspan.load(model).transform(frame[NAMES]), expected, atol=1e-9)

    frame.iloc[:, ::-1].assign(extra=1.50).to_csv(path, sep=";", decimal=",", index=False)
    rows = list(csv.DictReader(io.StringIO(cli("transform", model, path)[1])))
    assert [row["kind"] for row in rows[:4]] == ["007", "NA", "'=1+1", "-1"]
    assert rows[7]["id"] == "007"
    np.testing.assert_allclose(
        [float(row["direction2"]) for row in rows], expected[:, 1], atol=1e-9
    )
    assert (
        cli("transform", model, path, "-o", tmp_path / "z.npy", "--plot", tmp_path / "z.svg")[0]
        == 0
    )
    np.testing.assert_allclose(np.load(tmp_path / "z.npy"), expected, atol=1e-9)
    assert "$x_1$" in (tmp_path / "z.svg").read_text()


@pytest.mark.parametrize("steps", ["", "resize=24x20,gabor,unit"])
def test_transform_accepts_image_files_and_matlab_arrays(steps, cli, tmp_path):
    images, names = make_faces(4, 4)
    write_image_directory(tmp_path / "faces", images, names)
    savemat(
        tmp_path / "faces.mat", {"fea": images.transpose(0, 2, 1).reshape(16, -1), "gnd": names}
    )
    sources = [[tmp_path / "faces"], [tmp_path / "faces.mat", "--image-shape", "48x40"]]
    for training_source in sources:
        assert cli("fit", *training_source, "-o", tmp_path / "m", "--preprocess", steps)[0] == 0
        points = [
            pd.read_csv(io.StringIO(cli("transform", tmp_path / "m", *s)[1])).filter(
                like="direction"
            )
            for s in sources
        ]
        np.testing.assert_allclose(*points, atol=0.03 * points[0].abs().max(axis=None))


def test_audit_finds_mislabeled_images(cli, tmp_path):
    images, names = make_faces(6, 12)
    names[[3, 30]] = "p5", "p0"
    paths = write_image_directory(tmp_path / "faces", images, names)
    report = json.loads(
        cli("audit", tmp_path / "faces", "--json", "--sheet", tmp_path / "sheet.png")[1]
    )
    suspects = {(s["ids"]["path"], s["likelier_label"]) for s in report["suspects"]}
    assert suspects == {(str(paths[3]), "p0"), (str(paths[30]), "p2")}
    assert (tmp_path / "sheet.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare missing.csv", "no file or directory"),
        ("compare table.csv --methods lmst", "no method 'lmst'"),
        ("compare table.csv --methods lda:n_components=9", "limit of 4"),
        ("compare table.csv --preprocess gabor", "needs images"),
        ("compare table.csv --train 99", "nothing to test on"),
        ("compare table.csv --out table.csv", "must be a directory"),
        ("fit table.csv -o table.csv", "is an input"),
        ("fit digits -o table.csv", "not a model of this kind"),
        ("fit table.csv -o no/directory/model", "no directory"),
        ("transform table.csv table.csv", "not a subspan model"),
        ("reproduce ndp --data .", "does not contain the ORL faces"),
        ("reproduce lmts --data .", "none of the paper's data sets"),
    ],
)
def test_commands_report_bad_input(arguments, message, cli, table, monkeypatch):
    monkeypatch.chdir(table[0].parent)
    exit_code, stdout, stderr = cli(
        *arguments.split(), *["--label", "kind"] * ("reproduce" not in arguments)
    )
    assert (exit_code, stdout) == (2, "")
    assert message in stderr


def test_keyboard_interrupt_preserves_existing_output(cli, table, tmp_path, monkeypatch):
    def interrupt_write(*_):
        yield b"half"
        raise KeyboardInterrupt

    cli("fit", table[0], "--label", "kind", "-o", tmp_path / "model")
    (tmp_path / "z.csv").write_text("old")
    monkeypatch.setattr(coordinates, "iter_csv_chunks", interrupt_write)
    assert cli("transform", tmp_path / "model", table[0], "-o", tmp_path / "z.csv")[0] == 130
    assert (tmp_path / "z.csv").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
def test_fit_fails_early_under_memory_limit(tmp_path):
    np.savez_compressed(
        tmp_path / "big.npz", X=np.eye(9000, dtype=np.uint8)[:, 1:], y=np.arange(9000) % 2
    )
    command = (
        f"ulimit -v 3000000; OPENBLAS_NUM_THREADS=1 {sys.executable} -m subspan fit big.npz -o m"
    )
    process = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 2
    assert re.search(r"needs about 5\.2 GB of memory, and [\d.]+ GB is free", process.stderr)


def test_report_table_escapes_markup_in_every_format(capfd):
    table = ReportTable(
        "t", "[bold]", ["a_b"], [[name] for name in [*NAMES, "\x1b[2J", "100% \\input{x}"]]
    )
    assert r"\textless{}b\textgreater{} \\" in table.to_latex()
    assert r"{[}red{]} \\" + "\n" + r"\$x\_1\$" in table.to_latex()
    assert r"100\% \textbackslash{}input\{x\}" in table.to_latex()
    assert b"\n'=1+1" in table.to_csv()
    print_tables(table)
    stdout = capfd.readouterr().out
    assert all(text in stdout for text in [*NAMES, "[bold]", r"\x1b[2J"])
