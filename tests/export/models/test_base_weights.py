"""The shipped base models, which add a generic class to the default model's classes."""

import pytest

from export.data.base_dataset import GENERIC_CLASS
from tests.export.shipped_models import load_shipped_model

BASE_MODEL_NAMES = ["strip-net-base", "strip-net-base-no-severstal"]


@pytest.mark.parametrize("name", BASE_MODEL_NAMES)
def test_base_model_extends_the_default_model(name):
    metadata = load_shipped_model(name).metadata
    default_metadata = load_shipped_model("strip-net").metadata
    assert metadata.name == name
    assert metadata.architecture == default_metadata.architecture
    assert metadata.classes == [*default_metadata.classes, GENERIC_CLASS]
