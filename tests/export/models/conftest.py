import pytest
import torch

from tests.export.models.reference import HEIGHT, WIDTH


@pytest.fixture(name="features")
def generate_features():
    """A random feature map [2, 8, HEIGHT, WIDTH]. Gradients are disabled during the test."""
    torch.manual_seed(0)
    with torch.no_grad():
        yield torch.randn(2, 8, HEIGHT, WIDTH)
