"""Model files: a zip of NumPy arrays, with a JSON header that describes the model. No pickles.

`_schema` lists what a file may hold, and `_migrations` brings older formats up to date.
"""

from ._archive import load, save, write_model

__all__ = ["load", "save", "write_model"]
