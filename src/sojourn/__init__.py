"""Treatment regimes and adaptive experiments for censored time-to-event outcomes."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, which keeps `sojourn --help` quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
