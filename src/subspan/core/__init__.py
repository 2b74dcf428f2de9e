"""The numerical engine, which is independent of the estimators.

A method defines its criterion with `forms` and `graphs`. The subpackages are the stages of a fit:
`matrix` reads X in blocks, `span` computes coordinates for the samples, `neighbors` searches them,
and `solvers` computes the components, with the operations in `primitives`.

Notation: n is n_samples, d is n_features, c is n_classes, and A' is the transpose of A. `labels`
are class codes from 0 to c - 1, and Z holds the samples' coordinates, shape (n_samples, rank).
"""
