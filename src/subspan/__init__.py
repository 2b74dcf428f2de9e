"""Discriminant subspace learning and face recognition.

The names in __init__.pyi are imported on first use: scikit-learn takes a second to import, and
neither the command line's help nor a saved face recognizer needs it.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
