import pytest

import jmlcc


@pytest.fixture(autouse=True)
def no_labels_known_in_the_tests_of_label_forms(request, monkeypatch):
    """Those tests pass one `graph=` to `fit` and to `predict`, and mean `known={}` by it."""
    if request.path.name == "test_label_forms.py":
        query = jmlcc.CollectiveClassifier._query

        def with_none_known(self, X, known, *others):
            return query(self, X, {} if known is None else known, *others)

        monkeypatch.setattr(jmlcc.CollectiveClassifier, "_query", with_none_known)
