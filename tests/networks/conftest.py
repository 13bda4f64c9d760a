from importlib import import_module

import pytest


@pytest.fixture(scope="session")
def nets():
    pytest.importorskip("torch", reason="PyTorch needs the extra `torch`")
    return import_module("tests.networks.modules")
