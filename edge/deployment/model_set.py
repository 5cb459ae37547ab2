"""A config together with the loaded detectors that it requires."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edge.common.errors import UserError, suggest_choice
from edge.config import Config, ModelConfig
from edge.deployment.registry import ActivationRecord, ModelRegistry, get_current_activations
from edge.detection.anomaly.contrast_model import ANOMALY_CLASS_NAME
from edge.detection.detector import Detector
from edge.domain.runtime import RuntimeName
from edge.inference.bundle import find_bundle, load_bundle
from edge.inference.runtimes import RUNTIMES_FASTEST_FIRST
from edge.inference.session import InferenceSession

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelSet:
    """An immutable value that a reload or an activation replaces as a whole.

    Both mappings are by product. The key None serves every product without a model of its own.
    """

    config: Config
    detectors: Mapping[str | None, Detector]
    bundle_directories: Mapping[str | None, Path] = field(default_factory=dict)

    def get_detector(self, product: str | None) -> Detector:
        return self.detectors.get(product) or self.detectors[None]


def get_runtime_candidates(config: Config) -> Sequence[RuntimeName]:
    """Return the runtimes that `model.runtime` allows, in the order in which to try them."""
    return RUNTIMES_FASTEST_FIRST if config.model.runtime == "auto" else [config.model.runtime]


def resolve_bundle_directories(
    config: Config, history: Sequence[ActivationRecord] | None = None
) -> dict[str | None, Path]:
    """Return each product's bundle directory, under `history` or else the stored activations."""
    registry = ModelRegistry(config.data_dir)
    if history is None:
        history = [] if config.model.pinned else registry.read_history()
    directories = {
        product: registry.directory / record.bundle_name
        for product, record in get_current_activations(history, config).items()
    }
    return {None: directories.get(None) or find_bundle(config.model.bundle), **directories}


def load_model_set(
    config: Config,
    running_set: ModelSet | None = None,
    history: Sequence[ActivationRecord] | None = None,
) -> ModelSet:
    """Load and probe the models that `config` requires.

    Args:
        running_set: Its inference sessions are reused for the bundles that have not changed.
        history: The activations to apply in place of the stored ones.
    """
    registry = ModelRegistry(config.data_dir)
    directories = resolve_bundle_directories(config, history)
    reusable_sessions = []
    if running_set and running_set.config.model.runtime == config.model.runtime:
        reusable_sessions = [detector.session for detector in running_set.detectors.values()]
    sessions: dict[str | None, InferenceSession] = {}
    for product, directory in directories.items():
        try:
            candidates = [*reusable_sessions, *sessions.values()]
            sessions[product] = _open_session(directory, config, candidates)
        except UserError as error:
            if history is not None or directory.parent != registry.directory:
                raise
            option = f" --product {product!r}" if product else ""
            raise UserError(f"{error}, or run edge-inspect models rollback{option}") from error
    uses_configured_bundle = directories[None].parent != registry.directory
    if history is None and uses_configured_bundle and not config.model.pinned:
        _warn_of_superseded_activation(registry)
    model_set = ModelSet(config, _create_detectors(sessions, config.model), directories)
    _validate_rule_classes(model_set)
    for detector in model_set.detectors.values():
        detector.compile_atlas_shapes()
    return model_set


def _open_session(
    directory: Path, config: Config, loaded_sessions: Sequence[InferenceSession]
) -> InferenceSession:
    bundle = load_bundle(directory)
    for session in loaded_sessions:
        if session.bundle == bundle:
            return session
    return InferenceSession(bundle, get_runtime_candidates(config))


def _warn_of_superseded_activation(registry: ModelRegistry) -> None:
    if default_records := [record for record in registry.read_history() if not record.product]:
        bundle_name = default_records[-1].bundle_name
        log.warning("model.bundle has changed, so it runs in place of %s", bundle_name)


def _create_detectors(
    sessions: Mapping[str | None, InferenceSession], model_config: ModelConfig
) -> dict[str | None, Detector]:
    """Give each detector the thresholds of its own classes.

    A threshold for a class of no model goes to every detector, which then rejects it.
    """
    class_names = {product: Detector(session).classes for product, session in sessions.items()}
    all_class_names = {name for names in class_names.values() for name in names}
    detectors = {}
    for product, session in sessions.items():
        thresholds = {
            name: threshold
            for name, threshold in model_config.thresholds.items()
            if name in class_names[product] or name not in all_class_names
        }
        detectors[product] = Detector(session, thresholds, use_screening=model_config.screen)
    return detectors


def _validate_rule_classes(model_set: ModelSet) -> None:
    """Reject a rule on a class that the model never reports, since it would pass every coil."""
    for product_name, product in model_set.config.products.items():
        detector = model_set.get_detector(product_name)
        for class_name in {name for rule in product.rules for name in rule.classes or ()}:
            if class_name in detector.classes:
                continue
            advice = suggest_choice(class_name, detector.classes)
            if class_name == ANOMALY_CLASS_NAME:
                advice = "only a bundle from edge-inspect learn reports it"
            raise UserError(
                f"a rule of product {product_name!r} names {class_name!r}, which is not a class "
                f"of {detector.model_info.name}: {advice}"
            )
