"""Helpers that run frames through a detector, band by band."""

from edge.detection.band_merger import BandMerger
from edge.detection.tiling.bands import BandKind, BandSplitter
from edge.domain.geometric_classes import GEOMETRIC_CLASS_NAMES
from edge.strip.tracking.line_tracker import LineTracker

ANOMALY_CLASS_ID = 6


def get_disabling_thresholds(session):
    """Return thresholds at which only anomalies are reported."""
    return dict.fromkeys([*session.metadata.classes, *GEOMETRIC_CLASS_NAMES], 1.0)


def detect_bands(detector, frames, first_row=0, with_partial_bands=False):
    """Yield the `BandResult` of each band of one segment."""
    splitter, merger = BandSplitter(frames[0].shape[1], first_row), BandMerger()

    def detect_band(band):
        return merger.merge_band(detector.submit_band(band, is_recurring_shape=False))

    for frame in frames:
        yield from map(detect_band, splitter.push_rows(frame))
        if with_partial_bands:
            yield detect_band(splitter.get_remainder_band(BandKind.PARTIAL))
    yield detect_band(splitter.get_remainder_band(BandKind.LAST))


def track_defects(detector, frames, **options):
    """Return (class id, box, score) for each defect. The options are those of `detect_bands`."""
    tracker = LineTracker()
    return [
        (defect.class_id, defect.box, defect.score)
        for band_result in detect_bands(detector, frames, **options)
        for defect in tracker.track_band(band_result, detector.thresholds).closed_defects
    ]
