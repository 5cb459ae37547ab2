"""Planning an activation or a rollback. A plan's models are probed before any is used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from edge.common.errors import UserError, suggest_choice
from edge.common.resampling import resample_image
from edge.common.timestamps import get_current_timestamp
from edge.config import Config
from edge.deployment.model_set import (
    ModelSet,
    get_runtime_candidates,
    load_model_set,
    resolve_bundle_directories,
)
from edge.deployment.registry import (
    ActivationRecord,
    ModelRegistry,
    filter_valid_activations,
    get_current_activations,
)
from edge.detection.anomaly.contrast_model import (
    ANOMALY_CLASS_NAME,
    DEFAULT_ANOMALY_THRESHOLD,
    ContrastAnomalyModel,
)
from edge.detection.recall_formatting import format_evidence_report
from edge.inference.bundle import ANOMALY_MODEL_FILENAME, Bundle, load_bundle
from edge.learning import learn
from edge.learning.image_selection import select_images
from edge.store.clean_tiles import CleanTile, read_clean_tiles
from edge.strip.grading.model_approval import build_model_approval, find_approval_faults
from edge.strip.position.pixel_size import find_prevalent_size


@dataclass(frozen=True)
class ActivationPlan:
    """A validated change of the active models, which has not yet been applied.

    Attributes:
        previous_history: The stored activations from which the plan was made.
        bundle_name: The bundle that serves the product once the plan is applied.
        notes: Sentences for the user about the side effects of the change.
    """

    previous_history: list[ActivationRecord]
    history: list[ActivationRecord]
    model_set: ModelSet
    bundle_name: str
    notes: list[str]


def plan_activation(
    registry: ModelRegistry,
    config: Config,
    running_set: ModelSet | None,
    bundle_name: str,
    product: str | None,
    *,
    relearn: bool = False,
    current_product: str | None = None,
) -> ActivationPlan:
    """Plan to serve `product`, or the default for None, with an installed bundle.

    Args:
        relearn: Fit the anomaly model to the clean tiles even if the bundle already has one.
        current_product: The product on the line, which is valid even if no config names it.
    """
    previous_history = _read_changeable_history(registry, config)
    activations = get_current_activations(previous_history, config)
    tiles_by_product = read_clean_tiles(config.data_dir)
    known_products = {config.line.product, *config.products, *tiles_by_product}
    known_products.update(name for name in [current_product, *activations] if name)
    if product is not None and product not in known_products:
        advice = suggest_choice(product, sorted(known_products))
        raise UserError(f"the appliance knows no product {product!r}: {advice}")
    installed_bundles = registry.list_bundles()
    if bundle_name not in installed_bundles:
        advice = suggest_choice(bundle_name, installed_bundles)
        raise UserError(f"{bundle_name!r} is not installed: {advice}")

    bundle = load_bundle(registry.directory / bundle_name)
    notes: list[str] = []
    if relearn or ANOMALY_MODEL_FILENAME not in bundle.extra_files:
        default_products = [name for name in tiles_by_product if name not in activations]
        served_products = [product] if product else default_products
        tiles = [tile for name in served_products for tile in tiles_by_product.get(name, ())]
        previous_bundle = _load_active_bundle(config, previous_history, product)
        bundle, notes = _add_anomaly_model(
            bundle, previous_bundle, tiles, config, is_required=relearn
        )
        bundle_name = registry.install_bundle(bundle)

    history = filter_valid_activations(previous_history, config)
    if product not in activations or activations[product].bundle_name != bundle_name:
        history.append(
            ActivationRecord(
                product=product,
                bundle_name=bundle_name,
                configured_bundle=config.model.bundle,
                time=get_current_timestamp(),
            )
        )
    model_set = load_model_set(config, running_set, history)
    notes += _describe_evidence(model_set, product)
    return ActivationPlan(previous_history, history, model_set, bundle_name, notes)


def plan_rollback(
    registry: ModelRegistry, config: Config, running_set: ModelSet | None, product: str | None
) -> ActivationPlan:
    """Plan to return to exactly the bundle that served `product` before its latest activation."""
    previous_history = _read_changeable_history(registry, config)
    activations = get_current_activations(previous_history, config)
    if product not in activations:
        advice = "nothing has been activated"
        if products := ", ".join(repr(name) for name in activations if name):
            advice = f"give --product, as one of {products}"
        raise UserError(f"there is nothing to roll back: {advice}")
    history = [
        record
        for record in filter_valid_activations(previous_history, config)
        if record is not activations[product]
    ]
    model_set = load_model_set(config, running_set, history)
    restored_activations = get_current_activations(history, config)
    restored_record = restored_activations.get(product) or restored_activations.get(None)
    bundle_name = restored_record.bundle_name if restored_record else config.model.bundle

    notes = []
    previous_model = _read_anomaly_model(_load_active_bundle(config, previous_history, product))
    if previous_model and not model_set.get_detector(product).anomaly_model:
        notes.append(
            f"The restored model has learned no surface, so {ANOMALY_CLASS_NAME} defects are no "
            "longer reported."
        )
    notes += _describe_evidence(model_set, product)
    return ActivationPlan(previous_history, history, model_set, bundle_name, notes)


def _describe_evidence(model_set: ModelSet, product: str | None) -> list[str]:
    """Return notes on the evidence of a product's model, and on the products it cannot pass."""
    config, detector = model_set.config, model_set.get_detector(product)
    approval = build_model_approval(detector, config.model)
    notes = format_evidence_report(approval.recall)
    for name, settings in config.products.items():
        if model_set.get_detector(name) is detector:
            faults = find_approval_faults(approval, settings.rules)
            notes += [f"No coil of product {name} can pass: {fault}." for fault in faults]
    return notes


def _read_changeable_history(registry: ModelRegistry, config: Config) -> list[ActivationRecord]:
    if config.model.pinned:
        raise UserError(
            f"the model is pinned to {config.model.bundle}, so no other model would run: "
            "start the daemon without --model or model.pinned"
        )
    return registry.read_history()


def _load_active_bundle(
    config: Config, history: Sequence[ActivationRecord], product: str | None
) -> Bundle | None:
    """Return None for a damaged bundle, which must not prevent its own replacement."""
    try:
        directories = resolve_bundle_directories(config, history)
        return load_bundle(directories.get(product) or directories[None])
    except UserError:
        return None


def _read_anomaly_model(bundle: Bundle | None) -> ContrastAnomalyModel | None:
    if bundle and ANOMALY_MODEL_FILENAME in bundle.extra_files:
        return ContrastAnomalyModel.from_bytes(bundle.extra_files[ANOMALY_MODEL_FILENAME])
    return None


def _add_anomaly_model(
    bundle: Bundle,
    previous_bundle: Bundle | None,
    tiles: Sequence[CleanTile],
    config: Config,
    *,
    is_required: bool,
) -> tuple[Bundle, list[str]]:
    """Return `bundle` with an anomaly model fitted to `tiles`, and notes for the user."""
    previous_model = _read_anomaly_model(previous_bundle)
    tile_size_mm = find_prevalent_size([tile.pixel_size_mm for tile in tiles])
    target_size_mm = bundle.manifest.pixel_size_mm or tile_size_mm
    images = [resample_image(tile.pixels, tile.pixel_size_mm, target_size_mm) for tile in tiles]
    try:  # Each camera's limits were already applied when its tiles were sampled.
        select_images(images, consecutive=False, min_brightness=0, min_focus=0)
    except UserError as error:
        reason = f"the clean sample ({len(tiles)} tiles) is not enough to learn the surface from"
        if not (previous_model or is_required):
            return bundle, [f"The model reports no {ANOMALY_CLASS_NAME} defects, since {reason}."]
        if previous_model:
            reason += f", and the activation would lose {ANOMALY_CLASS_NAME!r}"
        raise UserError(
            f"{reason}: let more of this product pass, or run edge-inspect learn on it"
        ) from error

    threshold = DEFAULT_ANOMALY_THRESHOLD
    if previous_model:
        threshold = previous_model.thresholds[ANOMALY_CLASS_NAME]
    runtimes = get_runtime_candidates(config)
    learned = learn(
        bundle,
        images,
        threshold=threshold,
        min_brightness=0,
        min_focus=0,
        runtimes=runtimes,
        pixel_size_mm=target_size_mm,
    )
    notes = [f"Learned the surface from {learned.strip_pixel_count / 1e6:.1f} Mpx of clean sample."]
    if previous_bundle and previous_model and previous_bundle.network == bundle.network:
        # The thresholds that a person raised against this network's false positives still apply.
        model = ContrastAnomalyModel.from_bytes(learned.bundle.extra_files[ANOMALY_MODEL_FILENAME])
        content = replace(model, thresholds=previous_model.thresholds).to_bytes()
        return learned.bundle.replace_file(ANOMALY_MODEL_FILENAME, content), notes
    if counts := ", ".join(f"{count} {name}" for name, count in learned.events.items() if count):
        notes.append(f"On that sample it raises {counts}.")
    return learned.bundle, notes
