"""What `encoder=` may be. An estimator sees each kind as an `Embedder`."""

from ._choice import EncoderLike, check_encoder, embedder_for, is_frozen, is_trained, run_for
from ._embedder import Embedder, Fit, Recipe, Training, TrainingRows
from ._frozen import (
    FrozenEncoder,
    FrozenRowEncoder,
    FrozenTextEncoder,
    Row,
    call_encoder,
    frozen_embedder,
    rows_of,
)
from ._network import NetworkEncoder, is_network
from ._text import CutTextWarning, TextEncoder, texts_of
