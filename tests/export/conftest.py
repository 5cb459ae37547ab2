"""Fixtures shared by the tests of the workstation tools."""

import functools

import pytest

from export.conversion.bundle_builder import BundleBuilder
from tests.export.dataset_writers import generate_labeled_images, write_yolo
from tests.export.shipped_models import load_shipped_model


@pytest.fixture(scope="session")
def small_dataset(tmp_path_factory):
    """The directory of a YOLO data set with 60 simulated images and no splits."""
    return write_yolo(tmp_path_factory.mktemp("small-dataset"), generate_labeled_images(60))


@pytest.fixture
def tiny_model():
    return load_shipped_model("strip-net-tiny")


@pytest.fixture(scope="session")
def get_bundle_builder():
    """Return the builder of a shipped model. Results are cached, because tracing is slow."""

    @functools.cache
    def get_builder(name):
        builder = BundleBuilder(load_shipped_model(name), None, taught=False)
        builder.build_bundle = functools.cache(builder.build_bundle)
        return builder

    return get_builder


@pytest.fixture(scope="session")
def build_bundle(get_bundle_builder):
    """Return the cached, unvalidated bundle of a shipped model."""

    def build_shipped_bundle(name, target, precision="int8"):
        return get_bundle_builder(name).build_bundle(target, precision)

    return build_shipped_bundle
