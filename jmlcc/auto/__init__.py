"""The automatic model: its members, their stacking, and the reranker. Internal."""

from ._choice import EFFORTS
from ._model import AutoInfo, fit_automatic
from ._whole_models import Recipe
