"""Learning the surface of the strip that is passing the running daemon's cameras."""

import logging
import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np

from edge.application.journal import CommandJournal
from edge.common.clock import Clock
from edge.common.errors import UserError
from edge.common.types import GrayImage
from edge.deployment.manager import ModelManager
from edge.domain.frames import FrameLoss
from edge.inspection.camera_pipeline import CameraPipeline
from edge.learning import Learned
from edge.line.coil_tracker import CoilTracker
from edge.strip.position.coil_segmenter import CoilStarted
from edge.strip.position.pixel_size import find_common_pixel_size

log = logging.getLogger(__name__)

MAX_PIXELS = 32_000_000
"""This is lower than the limit of the `learn` command, since inspection needs the same cores."""

LearningState = Literal["watching", "learning", "learned", "failed"]


class LearningJob:
    """Acquires strip, fits an anomaly model and installs the bundle. It never activates it.

    Attributes:
        product: The product on the line at the start. Strip of other products is ignored.
        failure: The error message, once `state` is `failed`.
        bundle_name: The name under which the learned bundle is installed.
        clean_classes: The classes whose detections a person has confirmed to be clean steel.
    """

    def __init__(
        self,
        model_manager: ModelManager,
        coil_tracker: CoilTracker,
        pipelines: Sequence[CameraPipeline],
        journal: CommandJournal,
        clock: Clock,
    ) -> None:
        self.product = coil_tracker.current_coil.product
        self.state: LearningState = "watching"
        self.failure: str | None = None
        self.learned: Learned | None = None
        self.bundle_name: str | None = None
        self.clean_classes: list[str] = []
        self._model_manager = model_manager
        self._coil_tracker = coil_tracker
        self._journal = journal
        self._clock = clock
        self._pixel_counts = dict.fromkeys(pipelines, 0)
        self._start_time = clock()
        self._duration_s = math.inf

    @property
    def is_running(self) -> bool:
        return self.state in ("watching", "learning")

    @property
    def acquired_fraction(self) -> float:
        """The progress of acquisition from 0 to 1, toward whichever limit is nearer."""
        time_fraction = (self._clock() - self._start_time) / self._duration_s
        return min(1, max(time_fraction, sum(self._pixel_counts.values()) / MAX_PIXELS))

    def start(self, actor: str, duration_s: float) -> None:
        """Run the job on a new thread, acquiring strip for at most `duration_s`."""
        self._duration_s = duration_s
        threading.Thread(target=self._run_job, args=(actor,), name="learning").start()

    def confirm_clean_classes(self, actor: str, class_names: Iterable[str]) -> None:
        """Install the learned bundle with the thresholds of exactly these classes raised."""
        if not self.learned:
            raise UserError("nothing has been learned yet: wait until learning has finished")
        clean_classes = sorted(set(class_names))
        bundle = self.learned.confirmed(clean_classes)
        self.bundle_name = self._model_manager.registry.install_bundle(bundle)
        self.clean_classes = clean_classes
        detail = f"{self.bundle_name} on {self.product}"
        if clean_classes:
            detail += f", with {', '.join(clean_classes)} called clean"
        self._journal.record_entry("learn", actor, detail)

    def _run_job(self, actor: str) -> None:
        try:
            with ThreadPoolExecutor(len(self._pixel_counts), "learning") as executor:
                images_by_camera = list(executor.map(self._acquire_images, self._pixel_counts))
            self.state = "learning"
            images = [image for camera_images in images_by_camera for image in camera_images]
            pixel_size_mm = find_common_pixel_size(
                pipeline.get_pixel_size(self.product) for pipeline in self._pixel_counts
            )
            self.learned = self._model_manager.learn_surface(self.product, images, pixel_size_mm)
            self.confirm_clean_classes(actor, [])
            self.state = "learned"
        except Exception as error:  # Inspection continues, and the console must show the failure.
            if not isinstance(error, UserError | OSError):
                log.exception("learning failed")
            self._journal.record_entry("learn failed", actor, f"{self.product}: {error}")
            self.failure, self.state = str(error), "failed"

    def _acquire_images(self, pipeline: CameraPipeline) -> list[GrayImage]:
        """Return one camera's frames, with consecutive line-scan frames joined into one image."""
        is_line_scan = pipeline.status.mode == "line"
        segments: list[list[GrayImage]] = [[]]
        for frame in self._read_product_frames(pipeline):
            segment = segments[-1]
            if frame is None:
                segments.append([])
            elif is_line_scan and segment and frame.shape[1] == segment[0].shape[1]:
                segment.append(frame)
            else:
                segments.append([frame])
        return [np.concatenate(segment) for segment in segments if segment]

    def _read_product_frames(self, pipeline: CameraPipeline) -> Iterator[GrayImage | None]:
        """Yield the frames of this job's product, and None at each discontinuity of the strip."""
        coil = None
        max_pixel_count = MAX_PIXELS / len(self._pixel_counts)
        with pipeline.broadcaster.subscribe() as subscription:
            for item in subscription:
                if isinstance(item, CoilStarted):
                    coil = item.coil
                    yield None
                elif isinstance(item, FrameLoss):
                    yield None
                elif item is not None and len(item) and coil:
                    coil = self._coil_tracker.get_latest_coil(coil)
                    if coil.is_open and coil.product == self.product:
                        self._pixel_counts[pipeline] += item.size
                        yield item
                is_timed_out = self._clock() - self._start_time > self._duration_s
                if is_timed_out or self._pixel_counts[pipeline] >= max_pixel_count:
                    return
