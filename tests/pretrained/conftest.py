import pytest

from tests.pretrained.tiny import write_model


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "model")
