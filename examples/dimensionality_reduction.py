"""Compare PCA, LDA and LMTS as dimensionality reduction for a nearest-neighbor classifier."""

from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from subspan import LDA, LMTS, PCA, compare

X, y = load_digits(return_X_y=True)
methods = {"PCA": PCA(), "LDA": LDA(), "LMTS": LMTS()}

# Fit on half of the samples, and plot the other half on the two leading components.
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=0.5, random_state=0)
figure = Figure(figsize=(9, 3.2), layout="constrained")
for ax, (name, method) in zip(figure.subplots(1, 3), methods.items(), strict=True):
    Z = method.fit(X_train, y_train).transform(X_test)
    points = ax.scatter(Z[:, 0], Z[:, 1], c=y_test, cmap="tab10", s=5)
    ax.set(title=name, xlabel="Component 1", ylabel="Component 2", xticks=[], yticks=[])
figure.legend(*points.legend_elements(), title="Digit", loc="outside right center")
figure.savefig("digits-embedding.png")

# Score the leading components by 1-NN, on the same five splits for every method.
comparison = compare(X, y, methods, train=0.5, repeats=5, dimensions=True)
print(comparison.to_frame()[["accuracy", "std", "n_components"]])

figure = Figure(figsize=(6, 3.5), layout="constrained")
ax = figure.subplots()
for name, marker in zip(methods, "os^", strict=True):
    dimensions, accuracies = comparison[name].by_dimension
    ax.plot(dimensions, 100 * accuracies, marker=marker, markersize=4, label=name)
ax.set(xlabel="Number of components", ylabel="1-NN accuracy (%)", xlim=(0, 30), ylim=(80, 100))
ax.legend()
figure.savefig("digits-accuracy.png")
