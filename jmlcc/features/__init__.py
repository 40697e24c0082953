"""Feature maps that are fitted: ranks, kernels, forests, other classifiers. Internal."""

from ._boosting import boost
from ._forest import grow_forest, list_label_sets, varying_columns
from ._kernel import LANDMARKS, nystrom, select_kernel, with_kernel_like
from ._lengths import normalise_rows
from ._powerset import RidgePowerset, ridge_powerset, seen_sets
from ._ranks import fit_ranks, ranked_columns, with_ranks
from ._relevance import relevance_scaling, relevance_without, scale_by_penalties, scale_by_relevance
from ._sklearn import fit_classifiers, is_classifier
