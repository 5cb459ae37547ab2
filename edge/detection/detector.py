"""The detector, which runs bands and images through a model on a pool of threads."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, cast

import numpy as np

from edge.common.errors import UserError, suggest_choice
from edge.common.types import GrayImage
from edge.detection.anomaly.contrast_model import ANOMALY_CLASS_NAME, ContrastAnomalyModel
from edge.detection.anomaly.postprocessing import detect_anomalies
from edge.detection.band_merger import BandJob, GeometryJob
from edge.detection.edge_fill import fill_background_beside_marks
from edge.detection.host_window_detector import HostWindowDetector
from edge.detection.image_job import ImageInput, ImageJob, ImageResult
from edge.detection.openings.band_analysis import find_band_openings
from edge.detection.openings.merging import GeometricClass, GeometricClasses
from edge.detection.screening.atlas import ATLAS_SHAPES
from edge.detection.screening.regions import get_screen_input_shape, is_screenable
from edge.detection.tiling.bands import Band, BandKind, BandSplitter
from edge.detection.tiling.window_layout import WindowRegion, compute_window_layout
from edge.detection.window_result import WindowResult
from edge.domain.detections import Detections
from edge.domain.geometric_classes import DEFAULT_GEOMETRIC_THRESHOLD, GEOMETRIC_CLASS_NAMES
from edge.domain.strip_edges import StripEdges
from edge.inference.bundle import ANOMALY_MODEL_FILENAME, Bundle, ModelMetadata
from edge.inference.input_spec import CONTEXT_PX
from edge.inference.runtimes import Runtime, WindowShape
from edge.inference.session import InferenceSession, ModelInfo

__all__ = ["MAX_CANDIDATES", "Detector", "ImageInput", "ImageResult", "LoadedModel"]

MAX_CANDIDATES = 12_000
"""The default limit for one window. Steel that is covered in defects gives about a third of it."""
_CANDIDATES_PER_ANOMALY_BOX = 12
"""Anomaly boxes are tracked without suppression first, so each costs this many candidates."""
_MAX_PENDING_PIXELS = 32_000_000
"""Limits the memory of the images that `detect_images` has submitted but not yet yielded."""


class LoadedModel(Protocol):
    """A model that is ready to run: a bundle on the appliance, or weights on a workstation."""

    metadata: ModelMetadata
    runtime: Runtime
    screen_runtime: Runtime | None

    def prepare_runtime(
        self, shape: WindowShape | None, screen_shape: WindowShape | None = None
    ) -> Runtime:
        """Prepare the network, the screening network or both for a recurring input shape."""


class Detector:
    """Detects defects with one model and one set of thresholds. Cameras may share a detector.

    Args:
        model: The model. If its bundle has an anomaly model, the class `unknown` is added.
        thresholds: Score thresholds by class name, which override those of the model.
        max_candidates: The limit on candidates in one window, or None for no limit.
        use_screening: Whether to use the screening network, if the model has one.
        use_geometry: Whether to detect holes and edge defects. Only scoring a network omits them.

    Attributes:
        classes: The class names, indexed by class id: those of the network, then `unknown`, then
            the geometric classes that the network does not have.
        thresholds: The score threshold of each class, indexed by class id.
        known_class_count: The number of classes that the network was trained on.
        anomaly_class_id: The id of the class `unknown`, or None without an anomaly model.
        min_screened_score: The lowest score that the screening network must let through.
        queue_depth: How many jobs to queue behind the awaited one, so that no thread is idle.
        window_timings: The pixel count and the duration in seconds of recent windows.

    Raises:
        UserError: If `thresholds` names a class that the model does not have.
    """

    def __init__(
        self,
        model: LoadedModel,
        thresholds: Mapping[str, float] | None = None,
        max_candidates: int | None = MAX_CANDIDATES,
        *,
        use_screening: bool = True,
        use_geometry: bool = True,
    ) -> None:
        known_classes = model.metadata.classes
        self.model = model
        self.classes = list(known_classes)
        self.known_class_count = len(known_classes)
        self.anomaly_model = _load_anomaly_model(model)
        self.anomaly_class_id: int | None = None
        model_thresholds = dict(model.metadata.thresholds)
        if self.anomaly_model:
            self.anomaly_class_id = len(self.classes)
            self.classes.append(ANOMALY_CLASS_NAME)
            model_thresholds.update(self.anomaly_model.thresholds)
        self._geometric_classes: GeometricClasses | None = None
        geometric_thresholds = {}
        if use_geometry:
            geometric_thresholds = dict.fromkeys(GEOMETRIC_CLASS_NAMES, DEFAULT_GEOMETRIC_THRESHOLD)
            self.classes += [name for name in GEOMETRIC_CLASS_NAMES if name not in self.classes]
            # The model's threshold for a class of the same name applies only to the network.
            own_thresholds = {**geometric_thresholds, **(thresholds or {})}
            self._geometric_classes = GeometricClasses._make(
                GeometricClass(self.classes.index(name), own_thresholds[name])
                for name in GEOMETRIC_CLASS_NAMES
            )
        active_thresholds = {**geometric_thresholds, **model_thresholds, **(thresholds or {})}
        _check_class_names(active_thresholds, self.classes, model.metadata.name)

        self.thresholds = np.array([active_thresholds[name] for name in self.classes])
        self._known_thresholds = self.thresholds[: self.known_class_count]
        # At a low enough score there is a known-class box everywhere, which would hide every
        # anomaly. So lowering a threshold does not lower the score that overrides an anomaly.
        self._override_thresholds = np.array(
            [max(model_thresholds[name], active_thresholds[name]) for name in known_classes]
        )
        self.min_screened_score = float(self._known_thresholds.min())
        self.queue_depth = model.runtime.concurrency
        self.window_timings: deque[tuple[int, float]] = deque(maxlen=64)
        self._anchors = np.array(model.metadata.anchors_px)
        self._max_candidates = max_candidates
        self._use_screening = use_screening
        self._executor = ThreadPoolExecutor(model.runtime.concurrency, "infer")
        self._preparation_lock = threading.Lock()

    @property
    def session(self) -> InferenceSession:
        """The loaded bundle. A detector of unexported weights has none, and raises TypeError."""
        if not isinstance(self.model, InferenceSession):
            raise TypeError(f"model {self.model.metadata.name} was not loaded from a bundle")
        return self.model

    @property
    def bundle(self) -> Bundle:
        """The bundle that `session` runs."""
        return self.session.bundle

    @property
    def model_info(self) -> ModelInfo:
        """The identity and the current runtime of the bundle that `session` runs."""
        return self.session.model_info

    @property
    def thread_count(self) -> int:
        """The number of windows that the current runtime processes at once."""
        return self.model.runtime.concurrency

    @property
    def screen_runtime(self) -> Runtime | None:
        """The runtime of the screening network, or None if windows are not screened."""
        return self.model.screen_runtime if self._use_screening else None

    def compile_atlas_shapes(self) -> None:
        """Do the part of the warm-up that needs no frame, for which a fast camera cannot wait."""
        with self._preparation_lock:
            if self.screen_runtime:
                for shape in ATLAS_SHAPES:
                    self.model.prepare_runtime(shape)

    def warm_up(self, band: Band, strip_edges: StripEdges | None) -> None:
        """Compile and probe the runtime for a stream of bands like `band`, if not done already."""
        self._prepare_runtime(band, compute_window_layout(band, strip_edges, is_unsliced=True))

    def submit_band(
        self, band: Band, *, is_recurring_shape: bool, strip_edges: StripEdges | None = None
    ) -> BandJob:
        """Start inference on a band, and return the job to pass to `BandMerger.merge_band`.

        Args:
            band: The band.
            is_recurring_shape: Whether many bands of this shape will follow. If so, the first
                call blocks while the runtime is compiled and probed for the shape.
            strip_edges: The strip edges, or None to treat the whole image as steel.
        """
        is_screened_last_band = (
            self.screen_runtime is not None
            and band.kind is BandKind.LAST
            and is_screenable(band.padded_pixels.shape)
        )
        regions = compute_window_layout(
            band, strip_edges, is_unsliced=is_recurring_shape or is_screened_last_band
        )
        if is_recurring_shape:
            self._prepare_runtime(band, regions)
        network_band, network_edges = band, strip_edges
        if strip_edges:
            network_band, network_edges = fill_background_beside_marks(band, strip_edges)
        window_detector = HostWindowDetector(
            self._executor,
            self.model.runtime,
            self.screen_runtime,
            self._anchors,
            self._known_thresholds,
            self.min_screened_score,
            network_band,
            network_edges,
        )
        anomaly_future = None
        if self.anomaly_model:
            anomaly_future = self._executor.submit(self._detect_anomalies, band, strip_edges)
        window_futures = [self._submit_window(window_detector, region) for region in regions]
        geometry_job = None
        if self._geometric_classes:
            geometry_future = self._executor.submit(find_band_openings, band)
            geometry_job = GeometryJob(geometry_future, self._geometric_classes)
        return BandJob(
            band, window_futures, anomaly_future, self._override_thresholds, geometry_job
        )

    def submit_image(
        self,
        image: GrayImage,
        *,
        is_recurring_shape: bool = False,
        strip_edges: StripEdges | None = None,
    ) -> ImageJob:
        """Start inference on an image of any size. The options are those of `submit_band`."""
        band_jobs = [
            self.submit_band(band, is_recurring_shape=is_recurring_shape, strip_edges=strip_edges)
            for band in BandSplitter.split_image(image)
        ]
        return ImageJob(image, band_jobs, self.anomaly_class_id)

    def detect_image(self, image: GrayImage) -> Detections:
        """Return the boxes of one image, in image pixels, by descending score."""
        return self.submit_image(image).wait_for_result().detections

    def detect_images(self, inputs: Iterable[ImageInput]) -> Iterator[ImageResult]:
        """Yield the result of each image, in order.

        Later images are submitted while an earlier one is awaited, so that no thread is idle.
        The look-ahead is bounded in images and in pixels, so `inputs` may be of any length.
        """
        pending_jobs: deque[ImageJob] = deque()
        for pixels, strip_edges in inputs:
            pending_jobs.append(self.submit_image(pixels, strip_edges=strip_edges))
            while (
                len(pending_jobs) > 2 * self.queue_depth
                or sum(job.pixels.size for job in pending_jobs) > _MAX_PENDING_PIXELS
            ):
                yield pending_jobs.popleft().wait_for_result()
        while pending_jobs:
            yield pending_jobs.popleft().wait_for_result()

    def _prepare_runtime(self, band: Band, regions: list[WindowRegion]) -> None:
        self.compile_atlas_shapes()
        if not regions:
            return
        region = regions[0]  # All windows of an unsliced band have the same shape.
        with self._preparation_lock:
            if self.screen_runtime and is_screenable(region.shape):
                self.model.prepare_runtime(None, get_screen_input_shape(band, region))
            else:
                self.model.prepare_runtime(region.shape)

    def _submit_window(
        self, window_detector: HostWindowDetector, region: WindowRegion
    ) -> Future[WindowResult]:
        # On a slow line a partial band is submitted many times, with most of its slices unchanged.
        band = window_detector.band
        is_partial = band.kind is BandKind.PARTIAL
        cache_key = self, region
        if is_partial and cache_key in band.partial_result_cache:
            return cast(Future[WindowResult], band.partial_result_cache[cache_key])
        future = self._executor.submit(self._detect_window, window_detector, region)
        has_full_context = region.valid_box[3] + CONTEXT_PX <= band.captured_box[3]
        if is_partial and has_full_context:
            band.partial_result_cache[cache_key] = future
        return future

    def _detect_window(
        self, window_detector: HostWindowDetector, region: WindowRegion
    ) -> WindowResult:
        start_time = time.monotonic()
        result = window_detector.detect_window(region)
        x0, y0, x1, y1 = region.valid_box
        self.window_timings.append(((x1 - x0) * (y1 - y0), time.monotonic() - start_time))
        return result.limit_candidates(self._max_candidates)

    def _detect_anomalies(self, band: Band, strip_edges: StripEdges | None) -> WindowResult:
        assert self.anomaly_model is not None
        assert self.anomaly_class_id is not None
        threshold = self.thresholds[self.anomaly_class_id]
        result = detect_anomalies(
            self.anomaly_model, band, strip_edges, threshold, self.anomaly_class_id
        )
        if not self._max_candidates:
            return result
        return result.limit_candidates(-(-self._max_candidates // _CANDIDATES_PER_ANOMALY_BOX))


def _load_anomaly_model(model: LoadedModel) -> ContrastAnomalyModel | None:
    if not isinstance(model, InferenceSession):
        return None
    archive = model.bundle.extra_files.get(ANOMALY_MODEL_FILENAME)
    return ContrastAnomalyModel.from_bytes(archive) if archive else None


def _check_class_names(names: Iterable[str], classes: list[str], model_name: str) -> None:
    for name in names:
        if name in classes:
            continue
        if name == ANOMALY_CLASS_NAME:
            remedy = "run edge-inspect learn first"
        else:
            remedy = suggest_choice(name, classes)
        raise UserError(
            f"a threshold is set for {name!r}, which is not a class of model {model_name}: {remedy}"
        )
