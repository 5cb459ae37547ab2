"""The list of models that the `models` command and the console show."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge.config import Config
from edge.deployment.registry import ModelRegistry, get_current_activations
from edge.detection.anomaly.contrast_model import ANOMALY_CLASS_NAME
from edge.detection.recall import assess_model
from edge.detection.recall_formatting import format_evidence_summary
from edge.inference.bundle import ANOMALY_MODEL_FILENAME, Manifest, read_existing_manifest

_ATTRIBUTES_BY_KEY = {
    "name": "name",
    "installed": "is_installed",
    "default": "is_default",
    "products": "products",
    "activated": "activation_time",
    "classes": "class_names",
    "taught": "is_taught",
    "folder": "directory",
    "evidence": "evidence_summary",
}
MODEL_LISTING_FIELDS = tuple(_ATTRIBUTES_BY_KEY)


@dataclass(frozen=True)
class ModelListing:
    """One bundle, and what it is active for.

    Attributes:
        is_installed: False for the bundle that `model.bundle` names outside the registry.
        is_default: Whether it serves the products that have no model of their own.
        class_names: Empty if the bundle is damaged.
        evidence_summary: The overall recall that was measured on this line, in a few words.
    """

    name: str
    is_installed: bool
    is_default: bool
    products: list[str]
    activation_time: str | None
    class_names: list[str]
    is_taught: bool
    directory: str
    evidence_summary: str

    def to_dict(self) -> dict[str, Any]:
        """Return the values under their published keys."""
        return {key: getattr(self, attribute) for key, attribute in _ATTRIBUTES_BY_KEY.items()}


def list_models(
    registry: ModelRegistry, config: Config, active_directories: Mapping[str | None, Path]
) -> list[ModelListing]:
    """Return the configured bundle if it is in use, and then the installed ones, oldest first."""
    activations = get_current_activations(registry.read_history(), config)
    activation_times = {record.bundle_name: record.time for record in activations.values()}

    def create_listing(name: str, directory: Path, manifest: Manifest | None) -> ModelListing:
        products = [product for product, path in active_directories.items() if path == directory]
        class_names = list(manifest.classes) if manifest else []
        if manifest and ANOMALY_MODEL_FILENAME in manifest.sha256:
            class_names.append(ANOMALY_CLASS_NAME)
        return ModelListing(
            name=name,
            is_installed=directory.parent == registry.directory,
            is_default=None in products,
            products=[product for product in products if product],
            activation_time=activation_times.get(name),
            class_names=class_names,
            is_taught=manifest is not None and manifest.taught,
            directory=str(directory.absolute()),
            evidence_summary=format_evidence_summary(assess_model(manifest))
            if manifest
            else "none",
        )

    listings = [
        create_listing(name, registry.directory / name, manifest)
        for name, manifest in registry.list_bundles().items()
    ]
    default_directory = active_directories[None]
    if default_directory.parent != registry.directory:
        manifest = read_existing_manifest(default_directory)
        listings.insert(0, create_listing(config.model.bundle, default_directory, manifest))
    return listings
