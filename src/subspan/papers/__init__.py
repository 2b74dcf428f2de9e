"""Reproductions of the NDP and LMTS papers' experiments, with the published results as data."""
