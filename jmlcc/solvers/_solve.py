"""The solver's one entry."""

from .._backend import Array, Scalar
from ._descent import Solution, conjugate_gradients
from ._losses import Loss
from ._objective import Coefficients, Inputs, Problems
from ._proximal import proximal_gradients

TOLERANCE = 1e-7
MAX_STEPS = 500


def solve(
    loss: Loss,
    inputs: Inputs,
    problems: Problems,
    start: Coefficients,
    tolerance: Scalar = TOLERANCE,
    max_steps: int | Array = MAX_STEPS,
) -> Solution:
    """Minimise every problem's objective.

    A problem has converged when the predicted further gain is below `tolerance` times the size
    of its objective, for which twice the loss's total curvature stands.
    """
    method = conjugate_gradients if problems.l1 is None else proximal_gradients
    return method(loss, inputs, problems, start, tolerance, max_steps)
