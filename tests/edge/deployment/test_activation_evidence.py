"""Tests of what an activation and the model listing say about evidence."""

import pytest

from edge.deployment.manager import ModelManager
from edge.deployment.registry import ModelRegistry
from edge.inference.bundle import load_bundle
from tests.support.commands import REPOSITORY_ROOT
from tests.support.evidence import add_evidence, make_labels
from tests.support.model_registry import make_config


@pytest.mark.parametrize(
    ("labels", "expected_summary", "can_pass"),
    [
        (None, "none", False),
        (make_labels("patches", 20), "0 of 20 (failed)", False),
        (make_labels("patches", 20, patches=0.9), "20 of 20 (sufficient)", True),
    ],
)
def test_activation_and_listing_state_the_evidence(tmp_path, labels, expected_summary, can_pass):
    bundle = load_bundle(REPOSITORY_ROOT / "tests/fixtures/bundle-2")
    registry = ModelRegistry(tmp_path)
    bundle_name = registry.install_bundle(add_evidence(bundle, labels) if labels else bundle)
    config = make_config(registry, products={"tin": {"rules": [{}]}})
    manager = ModelManager(config, registry)

    notes = " ".join(manager.activate_model(bundle_name, None).notes)
    assert f": {expected_summary}." in notes
    assert ("No coil of product tin can pass" not in notes) == can_pass
    assert [listing.to_dict()["evidence"] for listing in manager.list_models()] == [
        expected_summary
    ]
