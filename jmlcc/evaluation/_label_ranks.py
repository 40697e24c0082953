"""Metrics of how each row's scores order its labels.

They equal scikit-learn's where it has them, but those cannot leave out a row's unknown labels.
"""

import numpy as np
from jaxtyping import Float
from scipy.stats import rankdata


def ranking_metrics(
    Y: Float[np.ndarray, "n d"], scores: Float[np.ndarray, "n d"]
) -> dict[str, float]:
    """Means over rows that each have a known label. Only a row's known labels are ranked."""
    present = Y == 1
    known = ~np.isnan(Y)
    n_present = present.sum(1)
    n_known = known.sum(1)
    d = Y.shape[1]
    badness = np.where(known, -np.nan_to_num(scores), np.inf)
    # Labels that tie share the places from `first` to `last`, counted from 1.
    first = rankdata(badness, "min", axis=1).astype(int)
    last = rankdata(badness, "max", axis=1).astype(int)
    among_present = rankdata(np.where(present, badness, np.inf), "max", axis=1)

    def over_present(values: np.ndarray) -> Float[np.ndarray, " n"]:
        return np.where(present, values, 0).sum(1)

    def gain(worth: Float[np.ndarray, " d"]) -> Float[np.ndarray, " n"]:
        """What the places of the present labels are worth, on average over the orders of ties."""
        total = np.append(0, worth.cumsum())
        return over_present((total[last] - total[first - 1]) / (last - first + 1))

    places = np.arange(1, d + 1)
    by_row = {
        f"precision_at_{k}": gain(1.0 * (places <= k)) / np.minimum(k, n_known)
        for k in (1, 3, 5)
        if k <= d
    }
    discount = (places <= 5) / np.log2(1 + places)
    by_row["ndcg_at_5"] = gain(discount) / discount.cumsum()[np.maximum(n_present - 1, 0)]
    precisions = over_present(among_present / last) / np.maximum(n_present, 1)
    by_row["lrap"] = np.where(n_present > 0, precisions, 1)
    n_pairs = np.maximum(n_present * (n_known - n_present), 1)
    by_row["ranking_loss"] = over_present(last - among_present) / n_pairs
    by_row["coverage"] = np.where(present, last, 0).max(1)
    return {name: float(values.mean()) for name, values in by_row.items()}
