"""Structures as arrays. Changing one compiles nothing, and `vmap` runs over a stack of them."""

from .models import chain, from_parents, from_scores, independent, tree

__all__ = ["chain", "from_parents", "from_scores", "independent", "tree"]
