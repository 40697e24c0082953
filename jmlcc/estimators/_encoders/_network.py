"""A user's own network, which is trained together with the model on top of it."""

import dataclasses
from typing import ClassVar, TypeGuard

import equinox as eqx
import numpy as np
import pandas as pd
from jaxtyping import PyTree

from ..._inputs import FeaturesLike
from ...models import Encoded, Encoder, Standardize
from ...preprocessing import HostMatrix, shape
from ...recipes import thresholds_on_rows
from ._embedder import Embedder, Fit, Training, Verbose


def is_network(encoder: PyTree) -> TypeGuard[Encoder]:
    """Whether `encoder=` is an Equinox module that can be called."""
    return isinstance(encoder, eqx.Module) and callable(encoder)


@dataclasses.dataclass(frozen=True, eq=False)
class NetworkEncoder(Embedder):
    """A module that turns any arrays into features."""

    encoder: Encoder

    replaces_rows: ClassVar[bool] = True

    def table(self, X: FeaturesLike, verbose: Verbose) -> FeaturesLike:
        if isinstance(X, pd.DataFrame | pd.Series | list) and _holds_text(X):
            raise ValueError(
                "An Equinox module reads arrays of numbers, and X holds text. Give as encoder= a "
                "model's name, both the encoder and the tokenizer that pretrained.load returns, "
                "or a function of a list of texts."
            )
        return Encoded(self.encoder)(X)

    def fit(self, training: Training) -> tuple[Embedder, Fit, HostMatrix]:
        """Run the recipe on the network's first output, and then train the two together."""
        if training.run is None:
            return super().fit(training)
        from ...fine_tuning import fit_with_encoder

        rows = training.rows
        key = training.run["key"]
        held_out = rows.rows_to_hold_out(key)
        head, info = training.recipe(
            rows.X, rows.Y, key=key, sample_weight=rows.weight * ~held_out, groups=rows.groups
        )
        encoder, head, report = fit_with_encoder(
            self.encoder, head, training.X, rows.Y, rows.weight, held_out, **training.run
        )
        features = np.asarray(Encoded(encoder)(training.X), float)
        thresholds = None
        if training.tune_thresholds:
            thresholds = thresholds_on_rows(
                head, features[held_out], rows.Y[held_out], rows.weight[held_out], key
            )
        m = shape(rows.X)[1]
        unscaled = Standardize(np.zeros(m), np.ones(m))
        info = info._replace(converged=np.asarray(report.converged))
        trained = dataclasses.replace(self, encoder=encoder)
        return trained, Fit(head, info, unscaled, thresholds), features

    def feature_maps(self) -> tuple[Encoded, ...]:
        return (Encoded(self.encoder),)

    def as_parameter(self) -> Encoder:
        return self.encoder


def _holds_text(X: pd.DataFrame | pd.Series | list[PyTree]) -> bool:
    first_row = X[:1] if isinstance(X, list) else np.ravel(X.iloc[:1])
    return any(isinstance(cell, str) for cell in first_row)
