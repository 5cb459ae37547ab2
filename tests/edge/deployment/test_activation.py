import contextlib
from dataclasses import replace

import pytest

from edge.cli.options import load_cli_config
from edge.common.errors import UserError
from edge.deployment.activation import plan_activation, plan_rollback
from edge.deployment.model_set import load_model_set, resolve_bundle_directories
from edge.detection.anomaly.contrast_model import ContrastAnomalyModel
from edge.inference.bundle import ANOMALY_MODEL_FILENAME, NETWORK_FILENAME
from edge.store.clean_tiles import CleanTile, CleanTileWriter
from tests.support.learning_cases import learn_clean_strip, load_shipped_bundle, make_clean_strip
from tests.support.model_registry import make_config, record_activation, rename_class


def save_clean_tiles(data_dir, product, pixel_size_mm=None):
    with contextlib.closing(CleanTileWriter(data_dir)) as writer:
        for seed in range(8):
            pixels = make_clean_strip(384, seed, 384)
            writer.submit_tile(
                CleanTile(pixels, product, 1, "A", "c", (0, 0, 1, 1), True, pixel_size_mm)
            )


def test_later_of_config_and_activation_applies_unless_model_is_pinned(registry, tmp_path):
    default_directory = record_activation(registry, learn_clean_strip().bundle)
    tinplate_directory = record_activation(registry, load_shipped_bundle(), "tinplate")
    config = make_config(registry)
    expected = {None: default_directory, "tinplate": tinplate_directory}
    assert resolve_bundle_directories(config) == expected

    changed_config = make_config(registry, model={"bundle": str(tmp_path)})
    assert resolve_bundle_directories(changed_config) == expected | {None: tmp_path}

    pinned_config = load_cli_config(model="strip-net", data_dir=tmp_path)
    assert resolve_bundle_directories(pinned_config) == resolve_bundle_directories(config, [])
    with pytest.raises(UserError, match="without --model"):
        plan_activation(registry, pinned_config, None, default_directory.name, None)


def test_activation_rejects_bundle_that_fails_its_probe(registry):
    corrupt_bundle = learn_clean_strip().bundle.replace_file(NETWORK_FILENAME, b"nonsense")
    bundle_name = registry.install_bundle(corrupt_bundle)
    with pytest.raises(UserError, match="cannot be used"):
        plan_activation(registry, make_config(registry), None, bundle_name, None)


def test_activation_rejects_bundle_without_a_class_from_last_run_rules(registry):
    products = {"tinplate": {"rules": [{"classes": ["crazing"]}]}}
    registry.save_last_run_config(make_config(registry, products=products))
    bundle_name = registry.install_bundle(
        rename_class(learn_clean_strip().bundle, "crazing", "cracks")
    )
    config = registry.load_last_run_config(make_config(registry))
    with pytest.raises(UserError, match="'tinplate' names 'crazing'"):
        plan_activation(registry, config, None, bundle_name, None)


def test_activation_refits_anomaly_model_from_product_tiles_or_fails(registry):
    learned_bundle = learn_clean_strip().bundle
    original = ContrastAnomalyModel.from_bytes(learned_bundle.extra_files[ANOMALY_MODEL_FILENAME])
    tuned_bytes = replace(original, thresholds={"unknown": 0.7}).to_bytes()
    record_activation(registry, learned_bundle.replace_file(ANOMALY_MODEL_FILENAME, tuned_bytes))
    bundle_name = registry.install_bundle(load_shipped_bundle())
    config = make_config(registry, model={"thresholds": {"unknown": 0.6}})
    save_clean_tiles(config.data_dir, "tinplate")

    with pytest.raises(UserError, match="would lose 'unknown'"):
        plan_activation(registry, config, None, bundle_name, "default")
    with pytest.raises(UserError, match="did you mean 'tinplate'"):
        plan_activation(registry, config, None, bundle_name, "tinplat")
    plan = plan_activation(registry, config, None, bundle_name, "tinplate")
    assert plan.model_set.get_detector("tinplate").anomaly_model.thresholds == {"unknown": 0.7}
    assert registry.read_history() == plan.previous_history


def test_rollback_recovers_from_corrupt_active_bundle(registry):
    (record_activation(registry, learn_clean_strip().bundle) / NETWORK_FILENAME).write_bytes(b"")
    config = make_config(registry)
    with pytest.raises(UserError, match=r"corrupt.*models rollback"):
        load_model_set(config)
    plan = plan_rollback(registry, config, None, None)
    registry.replace_history(plan.previous_history, plan.history)
    with pytest.raises(UserError, match="nothing to roll back"):
        plan_rollback(registry, config, None, None)
    with pytest.raises(UserError, match="meanwhile"):
        registry.replace_history(plan.previous_history, plan.history)


def test_activation_records_pixel_size_of_clean_tiles(registry):
    config = make_config(registry)
    save_clean_tiles(config.data_dir, "default", (0.5, 0.8))
    bundle_name = registry.install_bundle(load_shipped_bundle())
    plan = plan_activation(registry, config, None, bundle_name, None)
    assert plan.model_set.get_detector(None).model_info.pixel_size_mm == (0.5, 0.8)
