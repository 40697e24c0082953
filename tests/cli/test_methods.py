import pytest

from jmlcc.cli._methods import METHODS, make_estimator
from jmlcc.cli._options import Conditional, Training


@pytest.mark.parametrize("name", [name for name in METHODS if name != "auto"])
def test_every_method_takes_the_training_flags(name):
    training = Training(Conditional.kernel, penalty=3.0, seed=7)
    settings = make_estimator(name, training, has_graph=True, directed=True).get_params()
    assert (settings["penalty"], settings["random_state"]) == (3, 7)
    assert settings["conditional"] == ("svm" if name == "bsvm" else "kernel")
    assert settings.get("directed", True)
