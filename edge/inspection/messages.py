"""The messages that a camera's producer thread sends to its recorder thread, in strip order.

The producer only submits work to the detector. The recorder waits for that work and stores the
results, so the two overlap and the inference threads stay busy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from edge.config import CameraConfig
from edge.detection.band_merger import BandJob
from edge.detection.detector import Detector
from edge.domain.frames import FrameLoss
from edge.strip.position.calibration import CameraCalibration
from edge.strip.position.coil_segmenter import CoilStarted, FrameCondition, LocatedFrame
from edge.strip.quality.image_analysis import ImageAnalysis

ConditionSpan = tuple[FrameCondition, int, int]
"""A frame condition, with the first coil row and the exclusive end row to which it applies."""


@dataclass(frozen=True)
class BandSubmitted:
    """Inference has started on a band of a line-scan camera's rows."""

    job: BandJob
    detector: Detector
    analysis: ImageAnalysis
    conditions: Sequence[ConditionSpan]


@dataclass(frozen=True)
class ViewSubmitted:
    """Inference has started on all bands of an area-scan camera's frame."""

    frame: LocatedFrame
    jobs: Sequence[BandJob]
    detector: Detector
    analysis: ImageAnalysis


@dataclass(frozen=True)
class ViewSequenceEnded:
    """The next area-scan frame cannot be matched to the previous one, so open defects close."""


@dataclass(frozen=True)
class FramesLost:
    """Frames are missing at this position of the strip."""

    loss: FrameLoss


@dataclass(frozen=True)
class ScaleChanged:
    """From the coil that starts next, rows have the pixel size that these values describe."""

    settings: CameraConfig
    calibration: CameraCalibration


@dataclass(frozen=True)
class Heartbeat:
    """There is nothing to record, but the camera and the producer are still running."""


@dataclass(frozen=True)
class EndOfStream:
    """The producer has stopped, and no message follows."""


PipelineMessage = (
    CoilStarted
    | BandSubmitted
    | ViewSubmitted
    | ViewSequenceEnded
    | FramesLost
    | ScaleChanged
    | Heartbeat
)
