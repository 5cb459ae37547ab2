import pytest

from edge.deployment.registry import ModelRegistry


@pytest.fixture(name="registry")
def create_registry(tmp_path):
    return ModelRegistry(tmp_path)
