import pytest

from jmlcc.cli._methods import METHODS, make_estimator
from jmlcc.cli._options import ConditionalName, TrainingFlags


@pytest.mark.parametrize("name", [name for name in METHODS if name != "auto"])
def test_every_method_takes_the_training_flags(name):
    training = TrainingFlags(ConditionalName.kernel, penalty=["3"], seed=7)
    settings = make_estimator(name, training, has_graph=True, directed=True).get_params()
    assert (settings["penalty"], settings["random_state"]) == (3, 7)
    assert settings["conditional"] == ("svm" if name == "bsvm" else "kernel")
    assert settings.get("directed", True)


def test_penalties_by_group_members_and_encoders_reach_the_estimator():
    def made(name, **flags):
        return make_estimator(name, TrainingFlags(**flags), has_graph=True, directed=False)

    assert made("pcc", penalty=["words=2,labels=0.5"]).penalty == {"words": 2, "labels": 0.5}
    assert list(made("auto", members=["ctbn,epcc"]).members) == ["ctbn", "epcc"]
    assert not made("auto", encoder="folder", fine_tune=False).fine_tune
    assert made("pcc", encoder="folder", prefix="query: ").prefix == "query: "
    for penalty in "1,2", "words=x", "-1", "nan", "1,words=2":
        with pytest.raises(ValueError, match="--penalty is one number"):
            made("pcc", penalty=[penalty])
    assert made("collective", encoder="folder").encoder == "folder"
