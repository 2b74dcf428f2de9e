"""Solvers that maximize a between scatter relative to a within scatter, in span coordinates."""

from subspan.core.solvers.eigenpairs import Eigenpairs

__all__ = ["Eigenpairs"]
