"""Classify simulated near-infrared spectra, and find the wavelengths that separate the classes."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline

from subspan import SNV, AutoClassifier, SavitzkyGolay, compare

rng = np.random.default_rng(0)
wavelengths = np.arange(1100, 2500, 8)


def make_band(center, width):
    """Return a Gaussian absorption band. `center` and `width` are in nanometers."""
    return np.exp(-0.5 * ((wavelengths - center) / width) ** 2)


# All classes have three strong bands. Classes B and C each add one weak band.
y = np.repeat(["A", "B", "C"], 30)
marker_wavelengths = {"B": 1700, "C": 2150}
common_bands = np.array([make_band(1450, 70), make_band(1940, 80), make_band(2310, 50)])
X = rng.normal([0.6, 1.0, 0.5], 0.02, size=(90, 3)) @ common_bands
for label, center in marker_wavelengths.items():
    X[y == label] += 0.015 * make_band(center, 20)

# Light scattering gives each spectrum a random gain and offset. The detector adds noise.
X = rng.normal(1, 0.15, (90, 1)) * X + rng.normal(0.3, 0.1, (90, 1))
X += rng.normal(0, 0.005, X.shape)

# Compare the classifiers. The preprocessing is fitted inside each fold.
preprocessing = make_pipeline(SNV(), SavitzkyGolay(window=7))
comparison = compare(X, y, ["auto", "plsda", "raw"], folds=3, groups="none", prepare=preprocessing)
print(comparison.to_frame()[["accuracy", "std"]])

X_corrected = preprocessing.fit_transform(X)
classifier = AutoClassifier().fit(X_corrected, y)

figure = Figure(figsize=(7, 6), layout="constrained")
raw_ax, corrected_ax, importance_ax = figure.subplots(3, sharex=True)
for ax, spectra in [(raw_ax, X), (corrected_ax, X_corrected)]:
    for label, color in zip("ABC", ["C0", "C1", "C2"], strict=True):
        lines = ax.plot(wavelengths, spectra[y == label][:8].T, color=color, linewidth=0.6)
        lines[0].set_label(f"Class {label}")
raw_ax.set(ylabel="Absorbance", title="Raw spectra")
raw_ax.legend(loc="upper left")
corrected_ax.set(ylabel="SNV units", title="After SNV and Savitzky-Golay smoothing")
importance_ax.plot(wavelengths, classifier.feature_importances_, color="black")
for center in marker_wavelengths.values():
    importance_ax.axvspan(center - 40, center + 40, color="gray", alpha=0.25, linewidth=0)
importance_ax.set(xlabel="Wavelength (nm)", ylabel="Importance", title="Feature importance")
figure.savefig("spectra.png")
