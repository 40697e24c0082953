import subprocess
import sys


def test_an_estimator_imports_no_plots_readers_or_evaluation():
    code = "import sys; from jmlcc import ClassifierChain; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "jmlcc.estimators._classifiers" in imported
    unneeded = "jmlcc.plots jmlcc.evaluation jmlcc.data.readers jmlcc.estimators._collective"
    assert imported.isdisjoint(unneeded.split())
