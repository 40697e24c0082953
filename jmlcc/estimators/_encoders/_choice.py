"""Which kind of encoder an estimator was given, and which of its settings go with that kind."""

import dataclasses
import os
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

from jaxtyping import PRNGKeyArray

from ... import pretrained
from ..._inputs import FeaturesLike
from ...collective import GraphEncoder
from ...models import Encoder
from ...recipes import is_module
from .._progress import Progress
from ._embedder import Embedder
from ._frozen import FrozenEncoder, HasEncode, frozen_embedder
from ._network import NetworkEncoder, is_network
from ._text import NamedTextEncoder, TextEncoder

if TYPE_CHECKING:
    from ...fine_tuning import RunSettings
    from .._base import MultiLabelEstimator

Loaded: TypeAlias = tuple[pretrained.Transformer, pretrained.Tokenizer]
EncoderLike: TypeAlias = str | os.PathLike[str] | Loaded | Encoder | GraphEncoder | FrozenEncoder

_NOT_FOR_NETWORKS = {
    "l1_ratio": 0.0,
    "class_weight": None,
    "standardize": "auto",
    "missing_indicators": False,
}
"""Settings that training together with a network would ignore, and their defaults."""


def embedder_for(encoder: EncoderLike | None, prefix: str | None, X: FeaturesLike) -> Embedder:
    """The embedder that a fit on `X` starts from."""
    if encoder is None:
        return Embedder()
    if isinstance(encoder, str | os.PathLike):
        return NamedTextEncoder(encoder, prefix)
    if _is_loaded(encoder):
        transformer, tokenizer = encoder
        if prefix is not None:
            tokenizer = dataclasses.replace(tokenizer, prefix=prefix)
        return TextEncoder(transformer, tokenizer)
    if is_network(encoder):
        return NetworkEncoder(encoder)
    assert is_frozen(encoder)
    return frozen_embedder(encoder, prefix or "", X)


def is_frozen(encoder: EncoderLike | None) -> TypeGuard[FrozenEncoder]:
    """Whether `encoder=` is another library's: a function, or an object with `encode`."""
    if isinstance(encoder, str | os.PathLike | type) or is_network(encoder):
        return False
    return isinstance(encoder, HasEncode) or callable(encoder)


def is_trained(estimator: "MultiLabelEstimator") -> bool:
    """Whether a fit takes gradient steps on an encoder."""
    encoder = estimator.encoder
    return encoder is not None and estimator.fine_tune and not is_frozen(encoder)


def run_for(estimator: "MultiLabelEstimator", key: PRNGKeyArray) -> "RunSettings | None":
    """Where and how an estimator's encoder trains, if it does."""
    if not is_trained(estimator):
        return None
    task = f"{type(estimator).__name__}, training the encoder"
    return {
        "key": key,
        "optimizer": estimator.optimizer,
        "mesh": estimator.mesh,
        "checkpoint": estimator.checkpoint,
        "progress": Progress(task, unit="steps", verbose=estimator._verbose()).reach,
    }


def check_encoder(estimator: "MultiLabelEstimator") -> None:
    """Refuse an encoder of no known kind, and any setting that it would leave without effect."""
    encoder = estimator.encoder
    is_pretrained = isinstance(encoder, str | os.PathLike) or _is_loaded(encoder)
    if not (encoder is None or is_pretrained or is_network(encoder) or is_frozen(encoder)):
        raise ValueError(
            "encoder is a pretrained model's name or folder, what pretrained.load gives, a fitted "
            "model's encoder_, an equinox.Module that is called as encoder(X, key=key), or a "
            f"function or an object with encode that takes a list of rows, not {encoder!r:.200}."
        )
    if encoder is None and not estimator.fine_tune:
        raise ValueError("fine_tune=False keeps an encoder as it is, but there is no encoder.")
    if not isinstance(estimator.prefix, str | None):
        raise ValueError(f'prefix is text, such as "query: ", not {estimator.prefix!r}.')
    if estimator.prefix and not (is_pretrained or is_frozen(encoder)):
        raise ValueError("prefix is for an encoder that reads text. Leave it out.")
    if is_trained(estimator):
        _check_training(estimator)
    elif estimator.checkpoint is not None:
        raise ValueError("checkpoint is for a fit that trains an encoder. Leave it out.")


def _check_training(estimator: "MultiLabelEstimator") -> None:
    if not (is_module(estimator.conditional) or estimator.conditional == "linear"):
        raise ValueError(
            'With a trained encoder, conditional is "linear" or a module. For another, '
            "give fine_tune=False."
        )
    if estimator.mesh is not None and estimator.mesh.is_multi_process:
        raise ValueError(
            "An encoder trains on the devices of one host, and this mesh has several hosts. Use "
            "a mesh of jax.local_devices(), or give each host the embeddings of its rows as X."
        )
    if is_network(estimator.encoder):
        for name, default in _NOT_FOR_NETWORKS.items():
            if getattr(estimator, name) != default:
                raise ValueError(f"{name} has no effect beside an encoder. Leave it out.")


def _is_loaded(encoder: EncoderLike | None) -> TypeGuard[Loaded]:
    match encoder:
        case (pretrained.Transformer(), pretrained.Tokenizer()):
            return True
    return False
