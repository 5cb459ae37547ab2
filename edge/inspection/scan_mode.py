"""The two interfaces that the line-scan and area-scan modes implement."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from edge.common.types import GrayImage
from edge.detection.detector import Detector
from edge.detection.tiling.bands import Band
from edge.domain.frames import FrameLoss
from edge.domain.strip_edges import StripEdges
from edge.inspection.messages import PipelineMessage
from edge.inspection.result import InspectionResult
from edge.strip.position.coil_segmenter import CoilStarted, LocatedFrame
from edge.strip.quality.image_analysis import ImageAnalyzer
from edge.strip.quality.row_coverage import Gap


class WarmupBand(NamedTuple):
    """A band of the shape that a camera keeps producing, for which a detector can compile."""

    band: Band
    strip_edges: StripEdges | None


class FrameProcessor(Protocol):
    """Submits a camera's frames to the detector. It runs on the producer thread."""

    detector: Detector
    warmup_band: WarmupBand | None

    def set_analyzer(self, analyzer: ImageAnalyzer) -> None:
        """Expect pixels of another size from now on. No segment may be open."""

    def start_coil(self, coil_started: CoilStarted) -> Iterator[PipelineMessage]: ...

    def process_frame(self, frame: LocatedFrame) -> Iterator[PipelineMessage]: ...

    def process_loss(self, loss: FrameLoss) -> Iterator[PipelineMessage]: ...

    def submit_overdue_rows(self) -> Iterator[PipelineMessage]:
        """Inspect rows that have waited longer than `max_wait_s` for their band to fill."""

    def end_segment(self) -> Iterator[PipelineMessage]:
        """Finish the current contiguous segment of strip, so that its open defects close."""

    def get_buffered_rows(self) -> GrayImage | None:
        """Return the latest rows, from one at which a replay would form the same bands."""


class ResultCollector(Protocol):
    """Waits for the work of a `FrameProcessor` and tracks defects, on the recorder thread."""

    def collect_result(self, message: PipelineMessage) -> InspectionResult | Gap | None:
        """Return what `message` adds to the coil's record, if anything."""
