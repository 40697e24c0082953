"""EM, gradient fitting and growth. The public names are in `jmlcc`."""

from ._direct import fit_gradient
from ._em import em_step, fit_em
from ._growth import grow, grow_from, untuned_objective
from ._growth_steps import GrowthInfo, Plan
