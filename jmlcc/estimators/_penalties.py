"""Penalties that a user has fixed for some kinds of column."""

import warnings
from collections.abc import Collection, Mapping

KINDS = ("measurements", "indicators", "words", "vectors", "embeddings")


def penalties_for_kinds(
    penalties: Mapping[str, float | str], kinds: Collection[str]
) -> dict[str, float | str]:
    """The penalties without any for a kind of column that these rows lack, as a fold may."""
    absent = [kind for kind in KINDS if kind not in kinds]
    unused = [name for name in penalties if name.removesuffix("]").rpartition("[")[2] in absent]
    if unused:
        warnings.warn(
            f"The penalty on {unused[0]!r} is not used, as these rows have only "
            f"{' and '.join(kinds) or 'labels'}.",
            stacklevel=4,
        )
    return {name: value for name, value in penalties.items() if name not in unused}
