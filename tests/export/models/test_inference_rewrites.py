import pytest
import torch
from torch import nn

from edge.inference.bundle import BUILTIN_MODEL_NAMES
from export.models.carafe import CARAFE
from export.models.inference_rewrites import TiledCARAFE, rewrite_for_inference
from tests.export.shipped_models import load_shipped_model


@pytest.mark.parametrize("neighborhood_size", [1, 3, 5, 7, 15])
@pytest.mark.parametrize("map_shape", [(1, 1), (4, 8), (5, 7), (2, 9)])
def test_tiled_carafe_equals_carafe_for_any_map_shape(neighborhood_size, map_shape):
    torch.manual_seed(0)
    block = CARAFE(8, 3, neighborhood_size).eval()
    inputs = 10 * torch.randn(2, 8, *map_shape)
    torch.testing.assert_close(TiledCARAFE(block)(inputs), block(inputs))


@pytest.mark.parametrize("model_name", BUILTIN_MODEL_NAMES)
def test_rewrite_for_inference_keeps_outputs_and_layer_names(model_name):
    model = load_shipped_model(model_name)
    rewritten = rewrite_for_inference(model.network)
    torch.manual_seed(0)
    pixels = torch.randint(60, 200, (2, 1, 96, 160), dtype=torch.uint8)
    with torch.no_grad():
        torch.testing.assert_close(rewritten(pixels), model.network(pixels), atol=1e-3, rtol=0)
    conv_names = {name for name, layer in rewritten.named_modules() if isinstance(layer, nn.Conv2d)}
    assert conv_names == set(model.metadata.ranges)
