import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from jmlcc.collective import InputLayout, fit_local
from jmlcc.fitting import LOGISTIC, given_penalties, rows_of
from jmlcc.structures import chain

PENALTY = 20.0


def test_a_label_s_weight_on_its_own_score_is_shrunk_towards_one():
    random = np.random.default_rng(0)
    scores, relational = random.normal(-1, 1, (256, 3)), random.normal(size=(256, 2))
    Y = (random.random((256, 3)) < expit(2 * scores + relational[:, :1])).astype(float)
    parents = np.tri(3, k=-1, dtype=bool)
    rows = rows_of(scores, Y)
    rows = InputLayout(frozenset({1, 2, 3})).beside(rows, relational.astype("f"))
    fitter = LOGISTIC._replace(reads_logits=True)
    penalties = given_penalties(PENALTY, labels=None, neighbours=None)
    model = fit_local(fitter, chain([0, 1, 2]), rows, penalties, 0, 1e-8, True)[0].conditional

    def optimum(label):
        inputs = np.hstack([scores, relational, Y * parents[label]])

        def objective(theta):
            logits = inputs @ theta[:-1] + theta[-1]
            loss = np.logaddexp(0, logits * (1 - 2 * Y[:, label])).sum()
            return loss + PENALTY / 2 * ((theta[:-1] - np.eye(8)[label]) ** 2).sum()

        return minimize(objective, np.zeros(9)).x

    ours = np.column_stack([model.weights, model.label_weights, model.intercept])
    np.testing.assert_allclose(ours, [optimum(label) for label in range(3)], atol=3e-3)
