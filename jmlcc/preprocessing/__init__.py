"""From a table to arrays: categories, text, missing values and scaling. Internal.

Names are imported when first used, so that the readers start without JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
