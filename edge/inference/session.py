"""Loading of a bundle into the fastest runtime that passes the bundle's probe."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, NamedTuple

from edge.common.errors import UserError
from edge.domain.runtime import RuntimeName
from edge.inference.bundle import Bundle, ModelMetadata, find_bundle, load_bundle
from edge.inference.hardware import detect_hardware_target
from edge.inference.probe import MINIMAL_SHAPE, Probe
from edge.inference.runtimes import (
    GPU_RUNTIMES,
    RUNTIMES_FASTEST_FIRST,
    Runtime,
    WindowShape,
    load_runtime,
)
from edge.inference.runtimes.selection import get_cpu_fallback_reason, get_incompatibility_reason

log = logging.getLogger(__name__)

_MAX_ERROR_LENGTH = 160


class _InputShapes(NamedTuple):
    """The shapes to compile and probe. With neither, both networks are probed uncompiled."""

    network: WindowShape | None = None
    screen: WindowShape | None = None


_DYNAMIC_SHAPES = _InputShapes()


@dataclass(frozen=True)
class ModelInfo:
    """The identity of a loaded bundle, and the runtime that it used when this was read."""

    name: str
    digest: str
    runtime_name: RuntimeName
    fallback_reason: str | None
    """See `InferenceSession.fallback_reason`."""
    rejected_runtimes: tuple[str, ...]
    """See `InferenceSession.rejected_runtimes`."""
    is_taught: bool
    """Whether the model was trained or fitted on data from this line."""
    pixel_size_mm: tuple[float, float] | None = None
    """The pixel size (across, along) that the model expects, or None if it records none."""


class InferenceSession:
    """A bundle that is loaded in a runtime.

    The session uses the first of `runtime_names` that passes the probe. If that runtime later
    fails the probe at a new input shape, the session switches to the next one.

    Raises:
        UserError: If no runtime can run the bundle correctly.
    """

    runtime_name: RuntimeName
    runtime: Runtime
    screen_runtime: Runtime | None
    """None if the bundle has no screening network, or the runtime is a GPU runtime."""

    def __init__(
        self, bundle: Bundle, runtime_names: Sequence[RuntimeName] = RUNTIMES_FASTEST_FIRST
    ) -> None:
        manifest = bundle.manifest
        self.bundle = bundle
        self.metadata: ModelMetadata = manifest
        self._probe = Probe(bundle.probe)
        if self._probe.class_count != len(manifest.classes):
            raise UserError(
                f"model {manifest.name} has {self._probe.class_count} classes but its manifest "
                f"lists {len(manifest.classes)}: copy or export the bundle again"
            )
        self._hardware_target = detect_hardware_target()
        self._remaining_runtimes = list(runtime_names)
        # With a CPU bundle on a machine with no GPU, skipping the GPU runtimes needs no warning.
        if self._hardware_target == manifest.target == "x86-cpu":
            cpu_runtimes = [name for name in runtime_names if name not in GPU_RUNTIMES]
            if cpu_runtimes:
                self._remaining_runtimes = cpu_runtimes
        self._rejection_reasons: dict[RuntimeName, str] = {}
        self._probed_shapes: set[_InputShapes] = set()
        self._select_runtime(_DYNAMIC_SHAPES)

    @property
    def model_info(self) -> ModelInfo:
        """A snapshot of the bundle's identity and the current runtime."""
        return ModelInfo(
            name=self.metadata.name,
            digest=self.bundle.digest,
            runtime_name=self.runtime_name,
            fallback_reason=self.fallback_reason,
            rejected_runtimes=tuple(self.rejected_runtimes),
            is_taught=self.bundle.manifest.taught,
            pixel_size_mm=self.metadata.pixel_size_mm,
        )

    @property
    def rejected_runtimes(self) -> list[str]:
        """For each faster runtime that is not in use, its name followed by the reason."""
        return [f"{name} {reason}" for name, reason in self._rejection_reasons.items()]

    @property
    def fallback_reason(self) -> str | None:
        """Why the model runs on the CPU although the machine has a GPU or the bundle is for one."""
        if self.runtime_name in GPU_RUNTIMES:
            return None
        return get_cpu_fallback_reason(
            self.bundle.manifest, self._hardware_target, self._rejection_reasons
        )

    def prepare_runtime(
        self, shape: WindowShape | None, screen_shape: WindowShape | None = None
    ) -> Runtime:
        """Compile and probe for a recurring input shape, unless that is already done.

        Args:
            shape: The input shape of the full network, or None.
            screen_shape: The input shape of the screening network, or None.

        Returns:
            The runtime of the full network, which is a different one if the probe failed.
        """
        shapes = _InputShapes(shape, screen_shape)
        if shapes not in self._probed_shapes:
            if reason := self._run_probe(self.runtime, self.screen_runtime, shapes):
                self._reject_runtime(self.runtime_name, reason)
                self._select_runtime(shapes)
                self.log_runtime_selection()
            self._probed_shapes.add(shapes)
        return self.runtime

    def log_runtime_selection(self) -> None:
        """Log a warning if a faster runtime was rejected, or if the GPU is not used."""
        if self.rejected_runtimes:
            reasons = "; ".join(self.rejected_runtimes)
            log.warning("using %s, because %s", self.runtime_name, reasons)
        if self.fallback_reason:
            log.warning("running on the CPU: %s", self.fallback_reason)

    def _select_runtime(self, shapes: _InputShapes) -> None:
        manifest = self.bundle.manifest
        self._probed_shapes.clear()
        while self._remaining_runtimes:
            name = self._remaining_runtimes.pop(0)
            reason = get_incompatibility_reason(name, manifest, self._hardware_target)
            if reason is None:
                reason = self._try_runtime(name, shapes)
            if reason is None:
                return
            self._reject_runtime(name, reason)
        if len(self._rejection_reasons) == 1:
            remedy = "Set the runtime to auto"
        else:
            remedy = f"Export it again for this machine's target, {self._hardware_target}"
        raise UserError(
            f"model {manifest.name}, exported for {manifest.target}, cannot be used: "
            f"{'; '.join(self.rejected_runtimes)}. {remedy}"
        )

    def _reject_runtime(self, name: RuntimeName, reason: str) -> None:
        # The dictionary is replaced, not changed, because other threads may be iterating over it.
        self._rejection_reasons = {**self._rejection_reasons, name: reason}

    def _try_runtime(self, name: RuntimeName, shapes: _InputShapes) -> str | None:
        """Switch to a runtime and return None, or return the reason that it cannot be used."""
        try:
            runtime = load_runtime(name, self.bundle)
            screen_bundle = None if name in GPU_RUNTIMES else self.bundle.screen_bundle
            screen_runtime = load_runtime(name, screen_bundle) if screen_bundle else None
        except Exception as error:  # The errors of the runtimes share no narrower base class.
            return _format_runtime_error(error)
        reason = self._run_probe(runtime, screen_runtime, _DYNAMIC_SHAPES)
        if reason is None and shapes != _DYNAMIC_SHAPES:
            reason = self._run_probe(runtime, screen_runtime, shapes)
        if reason is None:
            self.runtime, self.screen_runtime, self.runtime_name = runtime, screen_runtime, name
        return reason

    def _run_probe(
        self, runtime: Runtime, screen_runtime: Runtime | None, shapes: _InputShapes
    ) -> str | None:
        """Compile for `shapes` and run the probe. Return the reason for a failure, or None."""

        def compile_and_check() -> str | None:
            if shapes.network:
                runtime.compile_for_shape(shapes.network)
            if screen_runtime and shapes.screen:
                screen_runtime.compile_for_shape(shapes.screen)
            reason = None
            if shapes.network or not shapes.screen:
                reason = self._probe.check_network(runtime, shapes.network or MINIMAL_SHAPE)
            if screen_runtime and reason is None:
                reason = self._probe.check_screen(screen_runtime, shapes.screen or MINIMAL_SHAPE)
            return reason

        # A runtime keeps buffers for each thread that has called it, until that thread ends.
        with ThreadPoolExecutor(1, "probe") as executor:
            try:
                return executor.submit(compile_and_check).result()
            except Exception as error:
                return _format_runtime_error(error)


def _format_runtime_error(error: Exception) -> str:
    """Return one line to print after the name of the runtime that raised `error`."""
    if isinstance(error, ModuleNotFoundError):
        return f"needs the Python package {error.name}, which is not installed"
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return f"cannot run the network ({lines[-1][:_MAX_ERROR_LENGTH]})"


def open_session(
    name_or_path: str, runtime: RuntimeName | Literal["auto"] = "auto"
) -> InferenceSession:
    """Find, load and probe a bundle, and log why any faster runtime is not used."""
    bundle = load_bundle(find_bundle(name_or_path))
    session = InferenceSession(bundle, RUNTIMES_FASTEST_FIRST if runtime == "auto" else [runtime])
    session.log_runtime_selection()
    return session
