"""What each column, category, word, label and neighbour adds to a label's log-odds."""

from ._linear import LinearModel, coefficient_table, exact_terms, linear_models
from ._occlusion import occlude_on_graph, occlude_on_table
from ._terms import NamedFeatures, Terms, encoded_names, tabulate

__all__ = [
    "LinearModel",
    "NamedFeatures",
    "Terms",
    "coefficient_table",
    "encoded_names",
    "exact_terms",
    "linear_models",
    "occlude_on_graph",
    "occlude_on_table",
    "tabulate",
]
