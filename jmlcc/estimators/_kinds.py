"""The names under which model files hold our classes. Importing this registers them."""

from ..collective._aggregates import Evidence, count, fraction, mode
from ..collective._model import CollectiveModel, Condensed, Opening, Relational, Stack
from ..data._encoding import Encoder
from ..data._labels import LabelFormat
from ..learning._fitting import FitInfo
from ..learning._growth import GrowthInfo
from ..learning._more_learners import learn_dag, learn_trellis
from ..learning._structure_search import learn_chain, learn_tree
from ..models._conditionals import MLP, Linear, PerParent
from ..models._features import Nystrom, Standardize
from ..models._gates import PooledGate, SoftmaxGate, UniformGate
from ..models._mixture import Expert, Mixture
from ..models._powerset import Powerset
from ..models._structure import Structure
from ..solvers._losses import Logistic, SquaredHinge
from ._classifiers import (
    BinaryRelevance,
    ChainEnsemble,
    ChainMixture,
    ClassifierChain,
    ClassifierTree,
)
from ._collective import CollectiveClassifier
from ._files import register
from ._scaling import Scaling
from ._targets import Targets

register(
    binary_relevance=BinaryRelevance,
    classifier_chain=ClassifierChain,
    classifier_tree=ClassifierTree,
    chain_ensemble=ChainEnsemble,
    chain_mixture=ChainMixture,
    collective_classifier=CollectiveClassifier,
    encoder=Encoder,
    label_format=LabelFormat,
    targets=Targets,
    scaling=Scaling,
    structure=Structure,
    expert=Expert,
    mixture=Mixture,
    linear=Linear,
    per_parent=PerParent,
    mlp=MLP,
    nystrom=Nystrom,
    powerset=Powerset,
    standardize=Standardize,
    softmax_gate=SoftmaxGate,
    pooled_gate=PooledGate,
    uniform_gate=UniformGate,
    collective_model=CollectiveModel,
    stack=Stack,
    condensed=Condensed,
    opening=Opening,
    relational=Relational,
    evidence=Evidence,
    logistic=Logistic,
    squared_hinge=SquaredHinge,
    fit_info=FitInfo,
    growth_info=GrowthInfo,
    learn_chain=learn_chain,
    learn_tree=learn_tree,
    learn_dag=learn_dag,
    learn_trellis=learn_trellis,
    count_aggregate=count,
    fraction_aggregate=fraction,
    mode_aggregate=mode,
)
