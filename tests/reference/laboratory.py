"""Slow, literal versions of the panel's and the intervals' equations."""

from itertools import combinations

import numpy as np


def fit_shrunken_lda(X, y, indices):
    """Return the class means and the shrunken covariance of the standardized features `indices`."""
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    means = np.array([Z[y == k].mean(axis=0) for k in np.unique(y)])
    within = sum(np.outer(z - means[k], z - means[k]) for z, k in zip(Z, y, strict=True))
    within = within / (len(y) - len(means))
    shrinkage, weights = 100 / (100 + len(y)), 1 / X.std(axis=0)
    target = (0.9 * np.diag(within) + 0.1) * np.clip(weights / np.median(weights), 0.5, 2)
    covariance = (1 - shrinkage) * within + shrinkage * np.diag(target)
    return means[:, indices], covariance[np.ix_(indices, indices)]


def select_panel(X, y, n_features):
    """Add the feature that minimizes the Bhattacharyya bound, refitting for every candidate."""

    def compute_bound(indices):
        means, covariance = fit_shrunken_lda(X, y, indices)
        precision = np.linalg.inv(covariance)
        return sum(np.exp(-(a - b) @ precision @ (a - b) / 8) for a, b in combinations(means, 2))

    panel = []
    for _ in range(n_features):
        candidates = [j for j in range(X.shape[1]) if j not in panel]
        panel.append(min(candidates, key=lambda j: compute_bound([*panel, j])))
    return panel


def compute_auc_variance(auc, m, n):
    """Hanley and McNeil's variance, for the choice of positive class that makes it larger."""
    q1, q2 = auc / (2 - auc), 2 * auc**2 / (1 + auc)
    return max(
        (auc * (1 - auc) + (a - 1) * (q1 - auc**2) + (b - 1) * (q2 - auc**2)) / (m * n)
        for a, b in [(m, n), (n, m)]
    )
