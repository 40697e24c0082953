"""Training an encoder by gradient steps, together with a model of the labels. Internal.

It needs optax, which is slow to import, so other packages import this one when they first use it.
"""

from ._examples import encode
from ._graphs import GRAPH_EPOCH, fine_tune_on_graph
from ._heads import RunSettings, chain_at_rates, fine_tune_under_chain, fit_with_encoder
from ._loop import fine_tune
