"""The two fitters, inner folds and the penalty search. The public names are in `jmlcc`."""

from ._convex import LOGISTIC, ConditionalName, Convex, as_linear, convex_named
from ._coordinate_descent import Candidate, coordinate_descent
from ._copies import random_direction, repeats_by_chance
from ._empty_set import empty_set_log_odds, empty_set_weight, whole_row_weights
from ._fitters import FINAL_TOLERANCE, FitInfo, Fitter, Task, combined, fit_expert, fit_stacked
from ._folds import FOLDS, deal_folds, find_groups, number_groups, shuffled
from ._given_structures import fit, fit_ensemble, fit_random_chains, random_chains, select_penalty
from ._gradient import (
    LBFGS_STEPS,
    TOLERANCE_FOR_MODULES,
    Gradient,
    Maker,
    fitter_for,
    fitter_to_go_on,
    make_module,
)
from ._hashes import hash_rows
from ._likelihood import log_likelihoods, weighted_sum
from ._missing import impute, with_guesses_as_truth
from ._optimisers import (
    BATCH_SIZE,
    Optimizer,
    adam,
    first_state,
    gradient_step,
    gradient_steps,
    steps_per_round,
)
from ._out_of_fold import fit_without_parents, mean_of_folds, out_of_fold, predict_held_out
from ._penalties import (
    Penalties,
    Penalty,
    Roles,
    by_column,
    first_guess,
    fixed_penalties,
    given_penalties,
    linear_roles,
    refuse_unused,
    total_variance,
)
from ._quasi_newton import Losses, quasi_newton
from ._rows import (
    ClassWeight,
    Columns,
    RelationalInputs,
    Rows,
    checked_class_weight,
    checked_labels,
    columns_among,
    rows_of,
    sample_of_labels,
)
from ._search import (
    SEARCH_STEPS,
    SEARCH_TOLERANCE,
    cross_validate,
    fold_task,
    search_penalties,
    try_penalties,
    tune_linear,
)
from ._thresholds import Thresholds, tune_thresholds
from ._updating import (
    Curvature,
    can_keep,
    curvature_of,
    side_by_side,
    unused_columns,
    update,
    with_moments,
)
from ._weight_groups import WeightGroups, weight_groups
