from ._audit import audit as audit
from ._evaluate import evaluate as evaluate
from ._metrics import metrics as metrics
from ._ranking import Ranking as Ranking
from ._ranking import rank as rank
from ._results import Evaluation as Evaluation
from ._stratification import IterativeStratification as IterativeStratification
from ._study import Study as Study
from ._study import study as study

# isort: split
# For the command line and the plots.
from ._audit import audit_data as audit_data
from ._comparison import Benchmark as Benchmark
from ._comparison import Options as Options
from ._comparison import Step as Step
from ._comparison import compare as compare
from ._estimators import Estimator as Estimator
from ._estimators import takes_groups as takes_groups
from ._estimators import uses_graph as uses_graph
from ._examples import Examples as Examples
from ._folds import Fold as Fold
from ._metrics import METRICS as METRICS
from ._metrics import RANKING_METRICS as RANKING_METRICS
from ._metrics import check_metric as check_metric
from ._metrics import is_loss as is_loss
from ._out_of_fold import Workers as Workers
from ._outputs import MatchedLabels as MatchedLabels
from ._ranking import fewest_sets as fewest_sets
from ._ranking import rounding_noise as rounding_noise
from ._results import Json as Json
from ._row_keys import column_of as column_of
from ._row_keys import group_numbers as group_numbers
from ._row_keys import time_ranks as time_ranks
from ._row_keys import without_columns as without_columns
from ._trial import Trial as Trial
from ._trial import fit_on as fit_on
from ._trial import predict_with_scores as predict_with_scores
