"""Train on handwritten digits with label noise, and find the mislabeled samples."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from subspan import LMTS, LabelAudit, SubspaceClassifier

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=0.5, random_state=0)


def corrupt_labels(labels, noise_rate):
    """Return a copy of `labels` in which a fraction `noise_rate` is changed to another digit."""
    rng = np.random.default_rng(0)
    indices = rng.permutation(len(labels))[: round(noise_rate * len(labels))]
    noisy_labels = labels.copy()
    noisy_labels[indices] = (labels[indices] + rng.integers(1, 10, len(indices))) % 10
    return noisy_labels


# Train on noisy labels, with and without the outlier filter, and test on correct labels.
noise_rates = np.array([0, 0.1, 0.2, 0.3])
accuracies = {}
figure = Figure(figsize=(6, 3.5), layout="constrained")
ax = figure.subplots()
for outliers, marker in [("auto", "o"), (None, "s")]:
    classifier = SubspaceClassifier(LMTS(outliers=outliers))
    accuracies[outliers] = [
        100 * classifier.fit(X_train, corrupt_labels(y_train, rate)).score(X_test, y_test)
        for rate in noise_rates
    ]
    ax.plot(100 * noise_rates, accuracies[outliers], marker=marker, label=f"{outliers=}")
ax.set(xlabel="Mislabeled training samples (%)", ylabel="Test accuracy (%)")
ax.legend()
figure.savefig("label-noise-accuracy.png")

# Audit the labels at 10% noise, and show the ten samples with the highest scores.
y_noisy = corrupt_labels(y_train, 0.1)
audit = LabelAudit().fit(X_train, y_noisy)
print(f"Mislabeled samples: {np.sum(y_noisy != y_train)}, estimated: {audit.n_wrong_:.0f}")

top_indices = np.argsort(-audit.outlier_scores_)[:10]
figure = Figure(figsize=(7, 3.6), layout="constrained")
for ax, index in zip(figure.subplots(2, 5).flat, top_indices, strict=True):
    ax.imshow(X_train[index].reshape(8, 8), cmap="gray_r")
    ax.set_title(f"Label: {y_noisy[index]}\nSuggested: {audit.likelier_labels_[index]}", size=10)
    ax.set(xticks=[], yticks=[])
figure.savefig("label-noise-audit.png")
