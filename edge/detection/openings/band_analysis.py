"""The search of one band for openings, which runs in the inference pool and keeps no state."""

from typing import NamedTuple

import cv2
import numpy as np

from edge.common.types import BoolArray
from edge.detection.openings.block_profiles import (
    BLOCK_ROWS,
    MAX_BACKGROUND_LEVEL,
    BlockProfiles,
    compute_block_profiles,
)
from edge.detection.openings.edge_contour import (
    CutEdge,
    EdgeContour,
    TracedEdge,
    create_hidden_contour,
    trace_edge,
)
from edge.detection.openings.holes import Background, Opening, find_holes
from edge.detection.tiling.bands import Band, BandKind

_TRANSITION_KERNEL = np.ones((1, 5), np.uint8)


class BandOpenings(NamedTuple):
    """The openings of one band."""

    holes: list[Opening]
    """In strip coordinates, including those in the context rows."""
    contours: list[EdgeContour]
    """The left and the right edge, for the valid rows only."""
    contour_top_row: int


def find_band_openings(band: Band) -> BandOpenings:
    """Find the holes and trace both edges of a band, in front light and in backlight."""
    top_row, pixels = band.unpadded_rows
    if not pixels.size:
        return BandOpenings([], [create_hidden_contour(0)] * 2, top_row)
    profiles = compute_block_profiles(pixels, top_row)
    polarities = [profiles]
    if profiles.maxima.max() >= 255 - MAX_BACKGROUND_LEVEL:
        polarities.append(profiles.invert_levels())

    holes: list[Opening] = []
    edge_pairs = []
    for polarity in polarities:
        traces = [trace_edge(polarity, is_right=is_right) for is_right in (False, True)]
        edges = [trace.cut_edge if trace else None for trace in traces]
        edge_pairs.append(edges)
        level = max((edge.background_level for edge in edges if edge), default=None)
        background = Background(_build_background_mask(polarity, traces), level)
        holes += find_holes(pixels, top_row, polarity, background)
    strip_edges = max(edge_pairs, key=_rank_edges)

    # The blocks of the outermost rows count only at the ends of the segment.
    first_block = max(0, (band.valid_top - profiles.top_row) // BLOCK_ROWS)
    end_block = (band.valid_bottom - profiles.top_row) // BLOCK_ROWS
    blocks = slice(first_block, end_block if band.kind is BandKind.FULL else None)
    hidden_contour = create_hidden_contour(len(profiles.minima))
    return BandOpenings(
        holes=holes,
        contours=[
            (edge.contour if edge else hidden_contour).select_blocks(blocks) for edge in strip_edges
        ],
        contour_top_row=profiles.top_row + first_block * BLOCK_ROWS,
    )


def _rank_edges(edges: list[CutEdge | None]) -> tuple[int, float]:
    """An edge between dark and bright fits both polarities. The smoother side is background."""
    textures = [edge.background_texture for edge in edges if edge]
    return len(textures), -sum(textures)


def _build_background_mask(profiles: BlockProfiles, traces: list[TracedEdge | None]) -> BoolArray:
    """Return a [blocks, columns] mask of the background on both sides, with its blurred outline."""
    mask = np.zeros(profiles.minima.shape, np.uint8)
    for is_right, trace in enumerate(traces):
        if trace:
            side_mask = cv2.dilate(trace.background_mask.view(np.uint8), _TRANSITION_KERNEL)
            width_px = side_mask.shape[1]
            if is_right:
                mask[:, -width_px:] |= np.asarray(cv2.flip(side_mask, 1), np.uint8)
            else:
                mask[:, :width_px] = side_mask
    return mask.view(bool)
