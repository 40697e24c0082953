"""Cases that cover every pair of features, and the refusals that some of them must meet."""

import itertools
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    estimator: str
    conditional: str
    labels: str
    inputs: str
    use: str

    def __str__(self):
        return "-".join(self)

    def pairs(self):
        return set(itertools.combinations(enumerate(self), 2))

    @property
    def refusals(self):
        return [each for each in REFUSALS if each.applies_to(self)]


# The first value of each is the quickest.
VALUES = Case(
    estimator="br chain tree ensemble mixture mixed auto collective",
    conditional="linear svm kernel forest sklearn mlp recurrent crf own dynamic",
    labels="binary tags classes rules unknowns",
    inputs="dense sparse frame text frozen graph",
    use="load partial_fit calibrate explain audit evaluate command",
)
MODULES = ("mlp", "recurrent", "crf", "own", "dynamic")
REPEATED = ("audit", "evaluate", "command")
EVERY_CASE = [Case(*each) for each in itertools.product(*map(str.split, VALUES))]


class Refusal:
    """The error for any case that has one of the given values for each of the given features."""

    def __init__(self, error, message, **values):
        self.error = error
        self.message = message
        self.values = {name: each.split() for name, each in values.items()}

    def applies_to(self, case):
        return all(getattr(case, name) in values for name, values in self.values.items())


NOT_LINEAR = VALUES.conditional.removeprefix("linear")
NEED_A_CHAIN = "recurrent crf dynamic"
ON_TABLES = VALUES.estimator.removesuffix("collective")
NO_METHOD = AttributeError, "has no attribute"
NO_FLAG = SystemExit, "^[12]$"
REFUSALS = [
    Refusal(ValueError, "needs probabilities", estimator="mixture mixed", conditional="svm"),
    Refusal(ValueError, "with probabilities", estimator="auto", conditional="svm"),
    Refusal(ValueError, "needs a chain", estimator="br tree mixed", conditional=NEED_A_CHAIN),
    Refusal(TypeError, "graph", estimator=ON_TABLES, inputs="graph"),
    Refusal(*NO_METHOD, use="partial_fit", estimator="mixture mixed auto collective"),
    Refusal(*NO_METHOD, use="partial_fit", conditional=NOT_LINEAR),
    Refusal(*NO_METHOD, use="partial_fit", inputs="frozen"),
    Refusal(*NO_METHOD, use="calibrate", conditional="svm"),
    Refusal(ValueError, "pickle", use="load", conditional="sklearn"),
    Refusal(*NO_FLAG, use="command", conditional="sklearn own dynamic"),
    Refusal(*NO_FLAG, use="command", estimator="collective", conditional="recurrent crf"),
    Refusal(*NO_FLAG, use="command", inputs="frozen"),
    Refusal(*NO_FLAG, use="command", estimator="auto", conditional=NOT_LINEAR),
]


def covering(candidates, covered=()):
    """Few of the candidates, which have all the candidates' pairs that `covered` cases lack."""
    numbers = {}
    pairs = np.array(
        [[numbers.setdefault(x, len(numbers)) for x in sorted(case.pairs())] for case in candidates]
    )
    done = set().union(*(case.pairs() for case in covered))
    is_open = np.array([pair not in done for pair in numbers])
    chosen = []
    while is_open.any():
        best = is_open[pairs].sum(1).argmax()
        chosen.append(candidates[best])
        is_open[pairs[best]] = False
    return chosen


def _refused(working):
    """The quickest case for each pair that never works, and for each refusal that those miss."""
    done = set().union(*(case.pairs() for case in working))
    refused = [(len(found), case) for case in EVERY_CASE if (found := case.refusals)]
    met = set()
    chosen = []
    for _, case in sorted(refused, key=lambda each: each[0]):
        if not (case.pairs() <= done and met.issuperset(case.refusals)):
            chosen.append(case)
            done |= case.pairs()
            met.update(case.refusals)
    return chosen


def _shuffled(cases):
    """So that ties do not all fall to the first values."""
    return [cases[place] for place in np.random.default_rng(0).permutation(len(cases))]


def _is_costly(case):
    """Several fits, or a command's full number of experts. Other cases have the same pairs."""
    is_large = case.estimator in ("ensemble", "mixture", "mixed", "auto", "collective")
    return case.conditional in MODULES and is_large and case.use in REPEATED


def _is_quick(case):
    is_large = case.estimator in ("mixture", "mixed", "auto", "collective")
    return case.conditional == "linear" and not (is_large and case.use in REPEATED)


# A refusal would hide whatever else is wrong with a case, so only the others count as cover.
_WORKING = _shuffled([case for case in EVERY_CASE if not case.refusals])
QUICK = covering([case for case in _WORKING if _is_quick(case)])
SLOW = covering([case for case in _WORKING if not _is_costly(case)], covered=QUICK)
REFUSED = _refused(QUICK + SLOW)
