"""Structure learners. The public names are in `jmlcc`."""

from ._bounded_parents import learn_dag, learn_trellis
from ._learners import Learner, learn_chain, learn_structure, learn_tree, parent_gains, random_chain
