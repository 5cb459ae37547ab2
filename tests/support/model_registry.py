"""Helpers that prepare a model registry, and configs that use it."""

from edge.config import Config
from edge.deployment.registry import ActivationRecord


def make_config(registry, **sections):
    """Return a config whose data directory contains `registry`."""
    return Config.model_validate({"data_dir": registry.directory.parent, **sections})


def record_activation(registry, bundle, product=None):
    """Install and activate `bundle` without the slow probe. Return its installed directory."""
    record = ActivationRecord(
        product=product,
        bundle_name=registry.install_bundle(bundle),
        configured_bundle="strip-net",
        time="2027-01-01T00:00:00.000Z",
    )
    history = registry.read_history()
    registry.replace_history(history, [*history, record])
    return registry.directory / record.bundle_name


def rename_class(bundle, old_name, new_name):
    class_names = [new_name if name == old_name else name for name in bundle.manifest.classes]
    thresholds = dict(zip(class_names, bundle.manifest.thresholds.values(), strict=True))
    return bundle.replace_manifest_fields(classes=class_names, thresholds=thresholds)
