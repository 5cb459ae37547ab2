"""The single owner of the active config and models, and of the lock that guards changing them."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from edge.common.errors import UserError
from edge.common.types import GrayImage
from edge.config import Config
from edge.deployment.activation import ActivationPlan, plan_activation, plan_rollback
from edge.deployment.model_listing import ModelListing, list_models
from edge.deployment.model_set import (
    ModelSet,
    get_runtime_candidates,
    load_model_set,
    resolve_bundle_directories,
)
from edge.deployment.registry import ModelRegistry
from edge.detection.anomaly.contrast_model import ANOMALY_CLASS_NAME, DEFAULT_ANOMALY_THRESHOLD
from edge.detection.detector import Detector
from edge.learning import Learned, learn

log = logging.getLogger(__name__)

RESTART_SECTIONS = ("data_dir", "cameras", "console", "modbus", "mqtt")
RESTART_LINE_SETTINGS = ("speed_m_min", "stale_s")


@dataclass(frozen=True)
class ActivationResult:
    """`label` names the bundle that is now active and its product; `notes` list side effects."""

    label: str
    notes: list[str]


class ModelManager:
    """Loads, activates and rolls back models, and reloads the config. It is thread-safe.

    A change loads, probes and warms up its models while the old ones keep running, and then
    replaces the model set in one assignment. Readers therefore take no lock.

    Args:
        model_set: The daemon's loaded models. A command that runs without a daemon omits it.
    """

    def __init__(
        self, config: Config, registry: ModelRegistry, model_set: ModelSet | None = None
    ) -> None:
        self.registry = registry
        self.reload_failure: str | None = None
        """Why the last reload was rejected, until one succeeds."""
        self._initial_config = config
        self._model_set = model_set
        self._lock = threading.Lock()
        self._warm_up_callbacks: list[Callable[[Detector], None]] = []

    @property
    def config(self) -> Config:
        return self._model_set.config if self._model_set else self._initial_config

    @property
    def detectors(self) -> Mapping[str | None, Detector]:
        """The loaded detectors by product. None serves every product without its own."""
        return self._model_set.detectors if self._model_set else {}

    def get_detector(self, product: str | None) -> Detector:
        assert self._model_set, "only a manager with loaded models has detectors"
        return self._model_set.get_detector(product)

    def add_warm_up_callback(self, callback: Callable[[Detector], None]) -> None:
        """Have `callback` called with each new detector before it becomes active."""
        self._warm_up_callbacks.append(callback)

    def list_models(self) -> list[ModelListing]:
        if model_set := self._model_set:
            return list_models(self.registry, model_set.config, model_set.bundle_directories)
        return list_models(self.registry, self.config, resolve_bundle_directories(self.config))

    def activate_model(
        self,
        bundle_name: str,
        product: str | None,
        *,
        relearn: bool = False,
        current_product: str | None = None,
    ) -> ActivationResult:
        """Serve `product` with an installed bundle. `plan_activation` describes the arguments."""
        with self._lock:
            plan = plan_activation(
                self.registry,
                self.config,
                self._model_set,
                bundle_name,
                product,
                relearn=relearn,
                current_product=current_product,
            )
            return self._apply_plan(plan, product)

    def roll_back_model(self, product: str | None) -> ActivationResult:
        """Undo the latest activation for `product`."""
        with self._lock:
            plan = plan_rollback(self.registry, self.config, self._model_set, product)
            return self._apply_plan(plan, product)

    def reload_config(self, read_config: Callable[[], Config]) -> None:
        """Switch to the config that `read_config` returns, and to the models that it requires.

        Raises:
            UserError: The config or a model is unusable. The old ones keep running.
        """
        with self._lock:
            try:
                config = read_config()
                if settings := _find_restart_settings(self.config, config):
                    raise UserError(f"a change to {settings[0]} needs a restart")
                model_set = load_model_set(config, self._model_set)
                self._warm_up(model_set)
            except UserError as error:
                self.reload_failure = f"the old settings still run: {error}"
                raise UserError(self.reload_failure) from error
            self._model_set, self.reload_failure = model_set, None
            self.save_last_run_config()

    def has_pending_activation(self) -> bool:
        """Return whether a command changed the stored activations after the models were loaded."""
        assert self._model_set
        return resolve_bundle_directories(self.config) != self._model_set.bundle_directories

    def save_last_run_config(self) -> None:
        if not self.config.model.pinned:
            with contextlib.suppress(OSError):  # The store reports a failing disk.
                self.registry.save_last_run_config(self.config)

    def learn_surface(
        self,
        product: str,
        images: Iterable[GrayImage],
        pixel_size_mm: tuple[float, float] | None = None,
    ) -> Learned:
        """Fit an anomaly model for the active bundle of `product`, without installing it."""
        with self._lock:
            detector, config = self.get_detector(product), self.config
            thresholds = detector.anomaly_model.thresholds if detector.anomaly_model else {}
            return learn(
                detector.bundle,
                list(images),
                threshold=thresholds.get(ANOMALY_CLASS_NAME, DEFAULT_ANOMALY_THRESHOLD),
                min_brightness=min(camera.min_brightness for camera in config.cameras),
                min_focus=min(camera.min_focus for camera in config.cameras),
                runtimes=get_runtime_candidates(config),
                pixel_size_mm=pixel_size_mm,
            )

    def close(self) -> None:
        """Wait for any change in progress: a thread inside a runtime at exit aborts the process."""
        with self._lock:
            self._warm_up_callbacks.clear()

    def _apply_plan(self, plan: ActivationPlan, product: str | None) -> ActivationResult:
        self._warm_up(plan.model_set)
        self.registry.replace_history(plan.previous_history, plan.history)
        self._model_set = plan.model_set
        return ActivationResult(format_model_label(plan.bundle_name, product), plan.notes)

    def _warm_up(self, model_set: ModelSet) -> None:
        for callback in self._warm_up_callbacks:
            for detector in model_set.detectors.values():
                callback(detector)


def format_model_label(bundle_name: str, product: str | None) -> str:
    return f"{bundle_name} for product {product}" if product else bundle_name


def _find_restart_settings(old: Config, new: Config) -> list[str]:
    """Return the names of the changed settings that take effect only at a start."""
    return [name for name in RESTART_SECTIONS if getattr(old, name) != getattr(new, name)] + [
        f"line.{name}"
        for name in RESTART_LINE_SETTINGS
        if getattr(old.line, name) != getattr(new.line, name)
    ]
