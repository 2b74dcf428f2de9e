"""Show that replicates leak across cross-validation folds, on data that has no class signal."""

import numpy as np
from matplotlib.figure import Figure

from subspan import compare

# Each of 60 specimens is measured three times. Its label is independent of its features.
rng = np.random.default_rng(0)
specimens = np.repeat(np.arange(60), 3)
X = rng.normal(size=(60, 200))[specimens] + 0.2 * rng.normal(size=(180, 200))
y = specimens % 2

groups_by_title = {
    'Replicates ignored\ngroups="none"': "none",
    "Replicates detected\n(the default)": None,
    "Replicates specified\ngroups=specimens": specimens,
}
accuracies, intervals = [], []
for groups in groups_by_title.values():
    # With groups=None, a SplitWarning reports the detected replicates.
    comparison = compare(X, y, ["lmts"], folds=5, groups=groups)
    accuracies.append(100 * comparison["lmts"].accuracy)
    intervals.append(100 * np.array(comparison.interval("lmts")))
    print(f"Accuracy: {accuracies[-1]:.0f}%, above chance: {comparison.beats_chance}")

figure = Figure(figsize=(6.5, 3), layout="constrained")
ax = figure.subplots()
errors = np.abs(np.transpose(intervals) - accuracies)
ax.errorbar(accuracies, list(groups_by_title), xerr=errors, fmt="o", capsize=4)
ax.axvline(50, color="gray", linestyle="--", label="Chance")
ax.set(xlabel="Cross-validated accuracy (%), with 95% interval", ylim=(2.5, -0.5))
ax.legend(loc="lower right")
figure.savefig("data-leakage.png")
