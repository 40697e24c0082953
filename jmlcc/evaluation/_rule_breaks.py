"""Labels that break a rule as they are given, found before any fold renumbers the rows."""

import numpy as np
from jaxtyping import Bool, Float

from .. import models
from .._backend import on_host
from .._constraints import Constraints
from ._folds import SplitData


def refuse_broken_rules(constraints: Constraints, data: SplitData) -> None:
    """Refuse a training row that breaks a rule, by its number in the whole data set."""
    examples = data.data
    rules = models.rules_of(constraints, examples.Y.shape[1])
    if rules is None:
        return
    is_trained_on = np.zeros(len(examples.Y), bool)
    for split in data.splits:
        is_trained_on[split.train] = True
    if examples.sample_weight is not None:
        is_trained_on &= examples.sample_weight > 0
    Y = np.where(is_trained_on[:, None], examples.Y, np.nan)
    models.refuse_impossible(rules, Y, "Y", examples.label_names)


def contradictions(rules: models.Rules, Y: Float[np.ndarray, "n d"]) -> Bool[np.ndarray, "n d"]:
    """The labels at which a row, with all that follows from it, breaks a rule."""
    with on_host():
        return np.asarray(rules.contradicts(rules.completed(Y)))


def conflicting_labels(
    rules: models.Rules | None, Y: Float[np.ndarray, "n d"]
) -> Bool[np.ndarray, "n d"]:
    """The given labels that break a rule between them. Without these, every row is possible."""
    conflicts = np.zeros(Y.shape, bool)
    if rules is None:
        return conflicts
    while (broken := contradictions(rules, rest := np.where(conflicts, np.nan, Y))).any():
        above = broken @ rules.ancestors > 0
        below = broken @ rules.ancestors.T > 0
        found = (below & (rest == 1)) | (above & (rest == 0))
        # Where the contradiction was deduced from afar, any of the row's labels may be at fault.
        is_remote = broken.any(axis=1) & ~found.any(axis=1)
        conflicts |= found | (is_remote[:, None] & ~np.isnan(rest))
    return conflicts
