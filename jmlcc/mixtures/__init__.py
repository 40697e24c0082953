"""EM, gradient fitting and growth. The public names are in `jmlcc`."""

from ._em import em_step, fit_em, m_step, responsibilities
from ._empty_set import fit_empty_set_weight
from ._gradient import fit_gradient
from ._growth import Growth, GrowthInfo, GrowthPlan
from ._objective import objective_of
from ._restarts import Learners, boosting_weights, grow, grow_restarts, untrained_gate
