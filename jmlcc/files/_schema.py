"""Everything that a model file may name, and where it is in today's code.

The names of kinds and fields belong to the file format. When code moves or an attribute is renamed,
only its place here changes. A field that is added later is `optional`, with the default that gives
older files their old behaviour. Any other change needs a step in `_migrations`.
"""

from ._kind import Kind, optional

_FITTED = {
    "encoder": "_encoder",
    "scaling": "_scaling",
    "targets": "_targets",
    "model": "_core",
    "seed": "_seed",
    "info": "info_",
    "penalty": "penalty_",
    "label_penalty": "label_penalty_",
    "penalties": optional("penalties_"),
    "source": optional("source_"),
    "calibration": optional("_calibration", None),
    "seen_rows": optional("_seen_rows", None),
    "rules": optional("_rules", None),
    "thresholds": optional("_thresholds", None),
    "embedder": optional("_embedder"),
    "curvature": optional("_curvature", None),
}
_ON_GRAPHS = _FITTED | {
    "neighbour_penalty": "neighbour_penalty_",
    "training_graph": optional("_training_graph", None),
    "edge_types": optional("edge_types_", None),
}

ESTIMATORS = {
    "binary_relevance": Kind("estimators._classifiers:BinaryRelevance", **_FITTED),
    "classifier_chain": Kind("estimators._classifiers:ClassifierChain", **_FITTED),
    "classifier_tree": Kind("estimators._classifiers:ClassifierTree", **_FITTED),
    "chain_ensemble": Kind("estimators._classifiers:ChainEnsemble", **_FITTED),
    "chain_mixture": Kind("estimators._classifiers:ChainMixture", **_FITTED),
    "auto_classifier": Kind("estimators._auto:AutoClassifier", **_FITTED),
    "collective_classifier": Kind("estimators._collective:CollectiveClassifier", **_ON_GRAPHS),
}
"""These fields are what `fit` learned. Parameters are saved under their own public names."""

_SEEN = optional("seen", None)
MODELS = {
    "expert": Kind(
        "models._mixture:Expert",
        "structure",
        "conditional",
        "features",
        seen=_SEEN,
        empty_set_weight=optional("empty_set_weight", None),
    ),
    "mixture": Kind(
        "models._mixture:Mixture",
        "experts",
        "gate",
        "active",
        "features",
        seen=_SEEN,
        shortlist=optional("reranker", None),
    ),
    "collective_model": Kind(
        "collective._model:CollectiveModel",
        *("local", "aggregate", "joint", "directed", "n_edge_types"),
        *("attributes", "stack", "features"),
        without_known=optional("without_known", None),
        known_share=optional("known_share", None),
        mean_edges=optional("mean_edges", True),
        ml_ica=optional("ml_ica", None),
        feature_diffusion=optional("feature_diffusion", None),
        encoder=optional("encoder", None),
    ),
}
"""The pure models, which may have a file to themselves."""

_BACKEND = optional("backend", None)
_RULES = "implies", "at_most_one", "exactly_one"
_LINEAR = "weights", "label_weights", "intercept", "loss"
PARTS = MODELS | {
    "structure": Kind(
        "models._structure:Structure",
        "lists",
        "order",
        "max_parents",
        rules=optional("rules", None),
    ),
    "rules": Kind("models._rules:Rules", "n_labels", *_RULES, softmax=optional("softmax", False)),
    "constraints": Kind("_constraints:Constraints", *_RULES),
    "listed_linear": Kind(
        "models._linear:ListedLinear",
        "weights",
        "listed",
        "listed_weights",
        "intercept",
        "loss",
    ),
    "recurrent": Kind(
        "models._networks:Recurrent",
        "linear",
        "inputs",
        "offset",
        "embeddings",
        "transition",
        "output",
    ),
    "directions": Kind("models._features:L2Normalization", "length"),
    "column_subset": Kind("models._features:ColumnSubset", "places", "dense"),
    "curvature": Kind(
        "fitting._updating:Curvature",
        *(
            "on_columns",
            "on_labels",
            "on_intercept",
            "mean",
            "rotation",
            "penalties",
            "class_weight",
        ),
        moments=optional("moments", None),
    ),
    "moments": Kind(
        "fitting._stand_ins:Moments", "weight", "counts", "mean", "variance", "factors", "nonzero"
    ),
    "no_encoder": Kind("estimators._encoders:Embedder"),
    "network_encoder": Kind("estimators._encoders:NetworkEncoder", "encoder"),
    "frozen_text_encoder": Kind(
        "estimators._encoders:FrozenTextEncoder", "encoder", "prefix", "width", "probe"
    ),
    "frozen_row_encoder": Kind(
        "estimators._encoders:FrozenRowEncoder", "encoder", "prefix", "width", "column"
    ),
    "text_encoder": Kind(
        "estimators._encoders:TextEncoder",
        "transformer",
        "tokenizer",
        max_windows=optional("max_windows", 1),
    ),
    "tokenizer": Kind(
        "pretrained._tokenizer:Tokenizer",
        "json",
        "max_length",
        "lowercase",
        prefix=optional("prefix", ""),
        truncation_side=optional("truncation_side", "right"),
    ),
    "transformer": Kind(
        "pretrained._transformer:Transformer",
        *("words", "positions", "norm", "layers"),
        *("dropout", "pooling", "normalize", "fine_tuning_rate"),
        relative_bias=optional("relative_bias", None),
    ),
    "transformer_layer": Kind(
        "pretrained._transformer:Layer",
        *(
            "query_key_value",
            "attention_output",
            "attention_norm",
            "hidden",
            "output",
            "output_norm",
        ),
        *("n_heads", "dropout", "attention_dropout"),
    ),
    "dense": Kind("pretrained._transformer:Dense", "weights", "bias"),
    "layer_norm": Kind("pretrained._transformer:LayerNorm", "scale", "bias", "epsilon"),
    "ranks": Kind("models._features:Ranks", "knots", "ranks", "filled"),
    "trees": Kind("models._forest:Trees", "feature", "threshold", "right", "roots"),
    "forest": Kind("models._forest:Forest", "trees", "label_sets", "rate"),
    "boosted": Kind("models._forest:Boosted", "trees", "values", "label", "intercept"),
    "encoded": Kind("models._outside:Encoded", "encoder"),
    "shortlist": Kind("models._seen:Reranker", "label_sets", "on_experts", "gate", "length"),
    "affine": Kind("models._stacked:Affine", "weights", "intercept", "rules"),
    "ridge": Kind("models._stacked:Ridge", "weights", "intercept", "rate"),
    "panel": Kind("models._stacked:MemberGroup", "features", "members"),
    "committee": Kind(
        "models._stacked:StackedEnsemble",
        *("weights", "intercept", "set_scores", "rules"),
        panels="groups",
        on_shares="on_sets",
    ),
    "networks": Kind("auto._network:Networks", "layers", "scale", "outputs"),
    "model_member": Kind("auto._whole_models:ModelMember", "model", "label_sets"),
    "auto_info": Kind(
        "auto._model:AutoInfo",
        "names",
        "losses",
        "weights",
        "set_losses",
        "thresholds",
        backend=_BACKEND,
    ),
    "thresholds": Kind("fitting._thresholds:Thresholds", "micro_f1", "macro_f1"),
    "linear": Kind("models._linear:Linear", *_LINEAR),
    "per_parent": Kind("models._linear:PerParent", "weights", "intercept", "loss"),
    "mlp": Kind("models._networks:MLP", "linear", "inputs", "embeddings", "offset", "output"),
    "crf": Kind("models._undirected:CRF", "weights", "label_weights", "intercept"),
    "one_of": Kind("models._unlike:OneOf", "maps", "conditionals", "chosen"),
    "logistic": Kind("solvers._losses:Logistic"),
    "squared_hinge": Kind("solvers._losses:SquaredHinge"),
    "softmax_gate": Kind("models._gates:SoftmaxGate", "weights", "intercept"),
    "uniform_gate": Kind("models._gates:UniformGate", "n_experts"),
    "pooled_gate": Kind("models._gates:PooledGate", "gates", "active"),
    "standardize": Kind(
        "models._features:Standardize",
        "shift",
        "scale",
        sparse=optional("sparse", False),
        limits=optional("limits", None),
        fine=optional("fine", ()),
        codes=optional("codes", None),
    ),
    "missing_codes": Kind(
        "models._codes:MissingCodes", "values", "fill", "marked_columns", "marked_values"
    ),
    "nystrom": Kind(
        "models._features:Nystrom",
        "landmarks",
        "gamma",
        "whitening",
        "linear",
        "laplacian",
        squares=optional("squares", None),
    ),
    "seen_sets": Kind("models._seen:SeenSets", "label_sets", "powerset"),
    "powerset": Kind("models._seen:Powerset", "weights", "bias"),
    "stack": Kind(
        "collective._model:Stack",
        "stages",
        "depth",
        "rate",
        diffusion_weights=optional("diffusion_weights", None),
    ),
    "feature_diffusion": Kind(
        "collective._diffusion:FeatureDiffusion",
        "components",
        "length",
        "weights",
        "intercept",
        "n_later_maps",
    ),
    "condensed": Kind("collective._model:Condensed", "scorer"),
    "linear_with_bonus": Kind("models._linear:LinearWithBonus", *_LINEAR, "bonus"),
    "relational": Kind(
        "collective._model:Relational", "inner", "weights", "intercept", "reach", "code_shape"
    ),
    "evidence": Kind("collective._aggregates:Evidence", "rate"),
    "fit_info": Kind("fitting._fitters:FitInfo", "converged", "steps", "valid", backend=_BACKEND),
    "growth_info": Kind(
        "mixtures._growth:GrowthInfo", "n_experts", "held_out", "gated", backend=_BACKEND
    ),
    "targets": Kind("estimators._targets:Targets", "format", "classes"),
    "seen_rows": Kind("estimators._seen_rows:SeenRows", "hashes", "n_rows", "n_repeated"),
}
"""Dataclasses, Equinox modules and named tuples. Every field of the class must be listed."""

STATES = {
    "encoder": Kind("preprocessing._encoding:Encoder"),
    "label_format": Kind("data._labels:LabelFormat"),
}
"""Classes that write themselves as JSON, and whose `from_state` reads every earlier state."""

FUNCTIONS = {
    "learn_chain": Kind("search._learners:learn_chain"),
    "learn_tree": Kind("search._learners:learn_tree"),
    "learn_dag": Kind("search._bounded_parents:learn_dag"),
    "learn_trellis": Kind("search._bounded_parents:learn_trellis"),
    "count_aggregate": Kind("collective._aggregates:count"),
    "fraction_aggregate": Kind("collective._aggregates:fraction"),
    "mode_aggregate": Kind("collective._aggregates:majority"),
}
