"""Bayesian fitting of statistical shape models.

The public names are listed in `__init__.pyi` and imported on first use, so importing is instant.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
