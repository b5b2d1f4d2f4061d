"""Comparing models: `compare` is in `engine`, its result in `results`, and the papers' data and noise beside them.

The subpackages import only from those before them: trials, store, tuning, statistics, running, report.
"""

import lazy_loader

# The names are listed in __init__.pyi. They are loaded on first use, so that drawing a sample or adding noise needs
# neither scikit-learn nor pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
