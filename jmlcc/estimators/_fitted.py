"""What an estimator holds once it is fitted, and which answers its settings allow."""

import dataclasses
from collections.abc import Hashable
from typing import Protocol, Self, TypeVar, cast

import jax
import numpy as np
import scipy.sparse
from jax.sharding import Mesh
from jaxtyping import Float, PyTree
from sklearn.exceptions import NotFittedError

from .._alignment import numbered_columns
from .._backend import Tree, as_array, device_get, device_put
from .._inputs import FeaturesLike, GraphLike, LabelsLike
from ..fitting import Curvature, Thresholds
from ..models import Model, Rules, SeenSets, Standardize
from ..preprocessing import Encoder, HostMatrix, shape
from ..recipes import Details
from ._encoders import Embedder, EncoderLike
from ._parameters import AMONG_SEEN, ConditionalLike
from ._queries import Query, key_from
from ._targets import Targets

PureModel = TypeVar("PureModel", covariant=True)


class _Predictor(Protocol[PureModel]):
    """It gives `model_` the type of each estimator's `_core`: on a graph, a `CollectiveModel`."""

    @property
    def _core(self) -> PureModel: ...

    def _whole_model(self) -> Model: ...


class FittedMixin:
    """The base of the classes that add methods to an estimator."""

    conditional: ConditionalLike
    mesh: Mesh | None
    memory_budget: int
    info_: Details
    _encoder: Encoder
    _scaling: Standardize
    _targets: Targets
    _core: Model
    _seed: int
    _rules: Rules | None = None
    _thresholds: Thresholds | None = None
    _embedder: Embedder = Embedder()
    _curvature: Curvature | None = None

    @property
    def model_(self: _Predictor[PureModel]) -> PureModel:
        """The whole predictor. It takes numeric features as `fit` did, or `model_inputs(X)`."""
        return cast(PureModel, self._whole_model())

    @property
    def encoder_(self) -> EncoderLike:
        """The encoder as the fit left it, which another estimator takes as `encoder=`."""
        return self._fitted()._embedder.as_parameter()

    def model_inputs(self, X: FeaturesLike) -> PyTree[Float[np.ndarray, "n ..."]]:
        """What `model_` takes for these rows, under `jit` and `jax.export` too: a dense matrix.

        Categories, text and gaps are encoded. A column whose differences float32 would lose, such
        as a timestamp, is repeated at the end in standard units. The inputs of a network of your
        own come back as they are.
        """
        if self._fitted()._embedder.feature_maps():
            return X
        encoded = self._encode(X)
        fine = list(self._scaling.for_float32().fine)
        n, m = shape(encoded)
        if scipy.sparse.issparse(encoded) and 4 * n * m > self.memory_budget:
            raise ValueError(
                f"{n:,} rows of {m:,} features do not fit the memory_budget when dense. Give at "
                f"most {self.memory_budget // (4 * m):,} rows at a time."
            )
        parts = [encoded, *([self._scaling.transform(encoded)[:, fine]] if fine else [])]
        return np.hstack([as_array(part) for part in parts])

    @property
    def thresholds_(self) -> Thresholds:
        if (thresholds := self._fitted()._thresholds) is None:
            raise AttributeError("Thresholds are tuned only with tune_thresholds=True.")
        return thresholds

    @property
    def label_names_(self) -> list[Hashable] | None:
        return self._fitted()._targets.format.names

    @property
    def classes_(self) -> np.ndarray:
        targets = self._fitted()._targets
        d = targets.format.n_labels
        if targets.classes is not None:
            return targets.classes
        # Scorers would take the numbers of one or two labels for the classes of a single target.
        return np.arange(d) if d > 2 else np.tile(targets.format.values, (d, 1))

    @property
    def n_features_in_(self) -> int:
        return self._fitted()._encoder.n_inputs

    @property
    def feature_names_in_(self) -> np.ndarray:
        if (names := self._fitted()._encoder.names) is None:
            raise AttributeError("The features had no names.")
        return np.array(names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_core")

    def _fitted(self) -> Self:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self

    def _whole_model(self) -> Model:
        model = self._predictor()
        features = (*self._embedder.feature_maps(), self._scaling.for_float32(), *model.features)
        return dataclasses.replace(model, features=features)

    def _predictor(self) -> Model:
        """The pure model of scaled features, with the label sets that `inference` picks among."""
        core = self._fitted()._core
        inference = self._inference()
        seen = getattr(core, "seen", None)
        if seen is None or (inference == "powerset" and seen.powerset is not None):
            return core
        return dataclasses.replace(
            core, seen=SeenSets(seen.label_sets) if inference == "seen" else None
        )

    def _query(
        self,
        X: FeaturesLike | None,
        known: LabelsLike | None,
        graph: GraphLike | None,
        Y: LabelsLike | None = None,
    ) -> Query:
        """A method's arguments, checked. True labels `Y` may name the rows, if `X` does not."""
        if graph is not None:
            raise TypeError(f"{type(self).__name__} takes no graph. Use a CollectiveClassifier.")
        if X is None:
            raise TypeError(f"{type(self).__name__} needs X, the rows to answer for.")
        return Query(self._fitted(), X, known, Y)

    def _encode(self, X: FeaturesLike) -> HostMatrix:
        """The features that the model reads, before they are scaled."""
        columns = self._fitted()._encoder
        verbose = "auto" if self._verbose() else False
        table = numbered_columns(self._embedder.table(X, verbose), columns.names, "X")
        encoded = columns.transform(table, owner=type(self).__name__)
        return self._embedder.with_embeddings(encoded, table, columns, verbose)

    def _verbose(self) -> bool | str:
        return getattr(self, "verbose", "auto")

    def _off_the_mesh(self, arrays: Tree) -> Tree:
        return arrays if self.mesh is None else device_put(device_get(arrays))

    def _key(self) -> jax.Array:
        return key_from(self._fitted()._seed)

    def _is_svm(self) -> bool:
        return isinstance(self.conditional, str) and self.conditional == "svm"

    def _inference(self) -> str:
        return "greedy" if self._is_svm() else getattr(self, "inference", "exact")

    def _answers_jointly(self) -> bool:
        """Whether each row has a distribution over label sets."""
        return not self._is_svm()

    def _predicts_modes(self) -> bool:
        """Whether `predict` searches for the most probable label set."""
        return self._answers_jointly() and self._inference() in ("exact", "anneal", *AMONG_SEEN)

    def _has_modes(self) -> bool:
        """Whether `mode` and costs may be asked for."""
        return self._predicts_modes()
