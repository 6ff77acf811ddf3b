"""Which experiments to run, what a design can identify, and how many rows it needs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
