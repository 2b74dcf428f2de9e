"""Write a model file of every kind from generated data, and record the outputs of each.

Run it once for each new format, at the commit that releases that format:

    SUBSPAN_NETWORKS=DIR python tests/model_files/generate.py tests/model_files/v3

It uses documented names only, so that it runs against an installed release.
"""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFilter
from scipy import io, ndimage, sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline

import subspan
from subspan.core.forms import between_classes, within_classes
from subspan.methods.ratio import Ratio

METHOD_NAMES = "DCV DLA GraphEmbedding LDA LDE LFDA LMTS LPP LSDA MFA NDA NDP NMMC NMMP NPE PCA"
CLASS_NAMES = np.array(["007", "olive", "é"])
WAVELENGTHS = [str(1100 + 4 * index) for index in range(24)]
EYES = {"left_eye_x": 6, "left_eye_y": 8, "right_eye_x": 14, "right_eye_y": 9}
# For each model of `subspan fit`: its arguments, and the data that it is then applied to.
FIT_COMMANDS = {
    "fit-table": ("train.csv --label kind", "test.csv"),
    "fit-classify": ("train.csv --label kind --classify --balanced", "test.csv"),
    "fit-classify-lda": ("train.csv --label kind --classify --method lda", "test.csv"),
    "fit-steps": (
        "train.csv --label kind --classify --fill knn --preprocess range=1104-1180,msc,pareto",
        "missing.csv",
    ),
    "fit-array": ("train.npz", "test.npy"),
    "fit-images": ("train --classify", "test"),
    "fit-resize": ("train --preprocess resize=12x10,equalize,unit --components 2", "test"),
    "fit-align": ("train-eyes.csv --preprocess align=12x12 --components 2", "test-eyes.csv"),
    "fit-matlab": ("train.mat --image-shape 24x20 --preprocess resize=12x10", "test"),
}


@dataclass(repr=False, eq=False, kw_only=True)
class UserMethod(Ratio):
    def forms(self, span):
        return between_classes(span.labels), within_classes(span.labels)


def generate_spectra(rng, labels):
    """Generate positive curves whose peak position, ripple and skew depend on the class."""
    axis, labels = np.linspace(0, 1, len(WAVELENGTHS)), labels[:, None]
    peaks = np.exp(-(((axis - 0.4 - 0.06 * labels) / 0.15) ** 2))
    ripples = 0.2 * np.sin(2 * np.pi * ((3 + labels) * axis + rng.random(labels.shape)))
    noise = ndimage.gaussian_filter1d(rng.normal(0, 0.3, peaks.shape), 1)
    return np.exp(peaks + ripples + noise)


def generate_images(rng, labels):
    """Generate 24 x 20 images: one smooth pattern for each class, plus noise."""
    patterns = np.random.default_rng(1).normal(size=(12, 24, 20))
    images = patterns[labels] + 0.5 * rng.normal(size=(len(labels), 24, 20))
    images = ndimage.gaussian_filter(images, (0, 1, 1))
    return (128 + 100 * images).clip(0, 255).astype(np.uint8)


def draw_photo(rng, identity):
    """Draw a schematic face that both detectors find. Its proportions depend on `identity`."""
    image = Image.new("L", (128, 128), 120)
    draw, (x, y) = ImageDraw.Draw(image), 64 + rng.integers(-2, 3, 2)
    eye_offset, mouth_width = 14 + identity, 15 - 3 * identity
    draw.ellipse((x - 34, y - 46, x + 34, y + 46), 200)
    for eye in (x - eye_offset, x + eye_offset):
        draw.ellipse((eye - 8, y - 14, eye + 8, y - 4), 70)
        draw.ellipse((eye - 4, y - 13, eye + 4, y - 5), 20)
        draw.line((eye - 10, y - 20, eye + 10, y - 20), 60, 2 + identity)
    draw.ellipse((x - 7, y + 7, x + 7, y + 13), 130)
    draw.ellipse((x - mouth_width, y + 21, x + mouth_width, y + 29), 80)
    return np.asarray(image.filter(ImageFilter.GaussianBlur(1.5)))


def generate_data(rng, class_size):
    """Generate each kind of input, with `class_size` samples in each class."""
    labels, identities = np.arange(3 * class_size) % 3, np.arange(30) % 10
    spectra = generate_spectra(rng, labels)
    centers = np.random.default_rng(2).normal(size=(10, 12))
    return {
        "labels": labels,
        "identities": identities,
        "spectra": spectra,
        "wide": np.hstack([spectra, rng.normal(size=(len(labels), 20))]),
        "missing": np.where(rng.random(spectra.shape) < 0.05, np.nan, spectra),
        "sparse": np.round(np.maximum(spectra - 2, 0) * 3),
        "images": generate_images(rng, labels),
        "faces": generate_images(rng, identities),
        "embeddings": centers[identities] + 0.4 * rng.normal(size=(30, 12)),
        "photos": np.array([draw_photo(rng, identity) for identity in labels[:6]]),
    }


def get_input(data, kind):
    """Return the input of that `kind`, in the container that a model takes it in."""
    if kind == "frame":
        return pd.DataFrame(data["spectra"], columns=WAVELENGTHS)
    if kind == "mixed-frame":
        return get_input(data, "frame").assign(
            site=CLASS_NAMES[np.arange(len(data["labels"])) // 2 % 3]
        )
    if kind == "shuffled-frame":
        return get_input(data, "frame").iloc[
            :, np.argsort(np.arange(len(WAVELENGTHS)) % 5, stable=True)
        ]
    if kind == "crops":
        return data["photos"][:, 24:108, 26:102]
    if kind == "pixels":
        return data["images"][:, ::3, ::2].reshape(len(data["labels"]), -1)
    if kind == "embedding-frame":
        return pd.DataFrame(data["embeddings"]).add_prefix("e")
    return sparse.csr_array(data[kind]) if kind == "sparse" else data[kind]


def fit_estimators(data):
    """Yield (name, fitted model, kind of input) for each method, step and classifier."""
    s, labels = subspan, data["labels"]
    neighbor_graph = np.eye(len(labels), k=1)
    steps = [s.WavelengthRange(1104, 1180), s.SavitzkyGolay(5, 2, 1), s.SNV(), s.StandardScale()]
    cases = {
        **{name.lower(): (getattr(s, name)(2), "frame") for name in METHOD_NAMES.split()},
        "lmts-default": (s.LMTS(), "spectra"),
        "lmts-paper": (s.LMTS(2, ridge="paper", outliers="weight", scaling="unit"), "spectra"),
        "lda-fisherfaces": (s.LDA(pca="fisher", ridge=0, scaling="unit"), "wide"),
        "ndp-null-space": (s.NDP(), "wide"),
        "pca-variance": (s.PCA(0.9), "spectra"),
        "lpp-unsupervised": (s.LPP(2, supervised=False), "spectra"),
        "user-graph": (s.GraphEmbedding(2, between=neighbor_graph), "spectra"),
        "user-method": (UserMethod(2, kernel="rbf"), "frame"),
        **{f"kernel-{k}": (s.LMTS(2, kernel=k), "spectra") for k in ("rbf", "poly", "cosine")},
        "kernel-precomputed": (s.LDA(kernel="precomputed"), "gram"),
        **{f"fill-{how}": (s.Fill(how), "missing") for how in ("median", "min", "knn")},
        "log": (s.Log(), "sparse"),
        "log-offset": (s.Log(1), "spectra"),
        "unit-length": (s.UnitLength(centre=True), "frame"),
        "pipeline-spectra": (make_pipeline(*steps, s.LDA()), "frame"),
        "pipeline-omics": (
            make_pipeline(s.TotalSum(), s.PQN(), s.MSC(), s.ParetoScale(), s.AutoClassifier()),
            "spectra",
        ),
        "pipeline-images": (
            make_pipeline(
                s.Resize((16, 12)),
                s.Equalize((16, 12)),
                s.TanTriggs(image_shape=(16, 12)),
                s.Gabor(2, 2, 4, image_shape=(16, 12)),
                s.UnitLength(),
                s.SubspaceClassifier(s.LDA()),
            ),
            "images",
        ),
        "nearest": (s.SubspaceClassifier(), "frame"),
        "nearest-centroid": (s.SubspaceClassifier(s.NDP(), rule="centre", metric="cosine"), "wide"),
        "nearest-pipeline": (s.SubspaceClassifier(make_pipeline(s.PCA(6), s.LMTS(2))), "spectra"),
        "nearest-user-method": (s.SubspaceClassifier(UserMethod()), "spectra"),
        "auto": (s.AutoClassifier(), "frame"),
        "auto-categories": (s.AutoClassifier(), "mixed-frame"),
        "auto-images": (s.AutoClassifier(feature_layout=(8, 10)), "pixels"),
        "one-class": (s.OneClassClassifier(), "frame"),
        "panel": (s.PanelClassifier(3), "frame"),
        "pipeline-baseline": (
            make_pipeline(s.SortWavelengths(), s.BaselineCorrection(), s.LDA()),
            "shuffled-frame",
        ),
        "auto-sparse": (s.AutoClassifier("balanced"), "sparse"),
    }
    for name, (model, kind) in cases.items():
        yield name, model.fit(get_input(data, kind), CLASS_NAMES[labels]), kind
    weighted = s.SubspaceClassifier().fit(data["spectra"], labels, sample_weight=labels + 1)
    yield "nearest-weighted", weighted, "spectra"
    diagnostic = s.PanelClassifier(3).fit(data["spectra"], labels % 2)
    yield "panel-threshold", diagnostic.set_positive_class(1, sensitivity=0.8), "spectra"
    yield "auto-weighted", s.AutoClassifier({0: 3, 1: 1}).fit(data["wide"], labels % 2), "wide"
    yield "auto-uncalibrated", s.AutoClassifier().fit(data["spectra"][:3], CLASS_NAMES), "spectra"


def fit_recognizers(data):
    """Yield (name, fitted model, kind of input). A name with "network" needs the networks."""
    Recognizer, names = subspan.FaceRecognizer, np.char.add("p", data["identities"].astype(str))
    steps, trained = [subspan.Resize((10, 10)), subspan.UnitLength()], data["identities"] < 9
    cases = {
        "faces": (Recognizer(), "faces"),
        "faces-steps": (Recognizer(0.05, features=steps, method=subspan.NDP()), "faces"),
    }
    for name, (model, kind) in cases.items():
        model.fit(data[kind][trained], names[trained])
        yield name, model.enroll(data[kind][~trained], names[~trained]), kind
    frame = get_input(data, "embedding-frame")
    yield "faces-embeddings", Recognizer().fit(frame, data["identities"]), "embedding-frame"
    model = Recognizer(features=steps, network=True)
    yield "faces-network", model.fit(get_input(data, "crops"), data["labels"][:6]), "crops"
    for name, network in (("faces-photos", False), ("faces-photos-network", True)):
        model = Recognizer(photos=True, network=network)
        yield name, model.fit(data["photos"], CLASS_NAMES[data["labels"][:6]]), "photos"


def write_data_files(data, stem):
    """Write `data` to the current directory, in each format that `FIT_COMMANDS` reads."""
    names = CLASS_NAMES[data["labels"]]
    get_input(data, "frame").assign(kind=names).to_csv(f"{stem}.csv", index=False)
    pd.DataFrame(data["missing"], columns=WAVELENGTHS).to_csv("missing.csv", index=False)
    np.save(f"{stem}.npy", data["spectra"])
    np.savez(f"{stem}.npz", X=data["spectra"], y=data["labels"])
    column_major = data["images"].transpose(0, 2, 1).reshape(len(names), -1)
    io.savemat(f"{stem}.mat", {"fea": column_major, "gnd": data["labels"] + 1})
    paths = [Path(stem, f"c{label}", f"{i:02}.png") for i, label in enumerate(data["labels"])]
    for path, image in zip(paths, data["images"], strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    pd.DataFrame({"path": paths, "label": names, **EYES}).to_csv(f"{stem}-eyes.csv", index=False)


def compute_outputs(model, X):
    """Return the result of each documented inference method of `model`, by name."""
    if isinstance(model, subspan.FaceRecognizer):
        matches = model.identify(X, top=2)
        return {
            "labels": [str(match.label) for match in matches],
            "candidates": [[str(name) for name, _ in match.candidates] for match in matches],
            "scores": [[score for _, score in match.candidates] for match in matches],
            "pair_score": model.verify(np.asarray(X)[0], np.asarray(X)[3]).score,
            "thresholds": [model.threshold_, model.verify_threshold_],
        }
    names = ("transform", "predict", "predict_proba", "decision_function", "score_samples")
    outputs = {name: getattr(model, name)(X) for name in names if hasattr(model, name)}
    return {name: v.toarray() if sparse.issparse(v) else v for name, v in outputs.items()}


def collect_attributes(model, prefix=""):
    """Return each fitted attribute that is a number, text or array, in nested models too."""
    if isinstance(model, Pipeline):
        nested = (collect_attributes(step, f"{prefix}{name}.") for name, step in model.steps)
        return {key: value for attributes in nested for key, value in attributes.items()}
    attributes = {}
    for name in dir(model):
        value = getattr(model, name, None) if name.endswith("_") and name[0] != "_" else None
        if isinstance(value, BaseEstimator):
            attributes |= collect_attributes(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray | np.generic | str | int | float):
            value = np.asarray(value)
            attributes[prefix + name] = value.astype(str) if value.dtype == object else value
    return attributes


def get_apply_command(name):
    """Return the arguments, less the model's path, that apply the `subspan fit` model `name`."""
    fit_arguments, data = FIT_COMMANDS[name]
    return "predict" if "--classify" in fit_arguments else "transform", data


def run_command(*arguments):
    command = [sys.executable, "-m", "subspan", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def write_model_files(output_directory):
    """Write the model files, `inputs.npz` and `outputs.npz` to a new directory."""
    output_directory.mkdir()
    rng = np.random.default_rng(0)
    train, test = generate_data(rng, 12), generate_data(rng, 2)
    train["gram"], test["gram"] = (data["spectra"] @ train["spectra"].T for data in (train, test))
    np.savez_compressed(output_directory / "inputs.npz", **test)

    records = {}
    for name, model, kind in (*fit_estimators(train), *fit_recognizers(train)):
        path = output_directory / f"{name}.subspan"
        subspan.save(model, path)
        records[f"{name}/input"] = kind
        for key, value in compute_outputs(model, get_input(test, kind)).items():
            records[f"{name}/outputs/{key}"] = value

    with TemporaryDirectory() as scratch_directory:
        os.chdir(scratch_directory)
        write_data_files(train, "train")
        write_data_files(test, "test")
        for name, (arguments, _) in FIT_COMMANDS.items():
            path, (command, data) = output_directory / f"{name}.subspan", get_apply_command(name)
            run_command("fit", *arguments.split(), "-o", path)
            records[f"{name}/csv"] = run_command(command, path, data)

    for path in output_directory.glob("*.subspan"):
        for key, value in collect_attributes(subspan.load(path)).items():
            if value.size <= 100:  # the outputs cover the large arrays
                records[f"{path.stem}/attributes/{key}"] = value
    np.savez_compressed(output_directory / "outputs.npz", allow_pickle=False, **records)


if __name__ == "__main__":
    write_model_files(Path(sys.argv[1]).resolve())
