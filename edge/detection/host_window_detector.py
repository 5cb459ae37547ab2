"""Detection in one window, with screening and decoding done in NumPy on the CPU."""

from concurrent.futures import Executor, Future
from dataclasses import dataclass

import numpy as np

from edge.common.types import FloatArray
from edge.detection.screening.atlas import MAX_ATLAS_SHAPE, PatchAtlas, plan_atlases
from edge.detection.screening.regions import (
    compute_patches,
    compute_roi_mask,
    find_missed_columns,
    get_screen_input_shape,
    get_verification_region,
    is_screenable,
)
from edge.detection.tiling.bands import Band
from edge.detection.tiling.window_layout import WindowRegion
from edge.detection.window_result import WindowResult, assemble_segmentation_map
from edge.domain.detections import Detections
from edge.domain.strip_edges import StripEdges
from edge.inference.input_spec import GRID_PX, PAD_GRAY_LEVEL
from edge.inference.runtimes import Runtime
from edge.inference.yolo_head import OUTPUT_NAMES, SEGMENTATION_STRIDE, decode_heads

_PatchResults = dict[WindowRegion, WindowResult]


@dataclass(frozen=True)
class HostWindowDetector:
    """Runs the full network on the windows of a band, or on the patches that screening selects."""

    executor: Executor
    """The pool that calls `detect_window`. Its idle threads take over some of the atlases."""
    runtime: Runtime
    screen_runtime: Runtime | None
    anchors: FloatArray
    """[levels, anchors, 2] widths and heights in pixels."""
    thresholds: FloatArray
    """The score threshold of each known class."""
    min_screened_score: float
    band: Band
    strip_edges: StripEdges | None

    def detect_window(self, region: WindowRegion) -> WindowResult:
        """Return the candidates and the segmentation map of a window's valid box."""
        if self.screen_runtime and is_screenable(region.shape):
            patch_results = self._detect_with_screening(self.screen_runtime, region)
        else:
            patch_results = self._run_atlases([PatchAtlas.from_region(region)])
        return self._combine_results(list(patch_results.values()), region)

    def _detect_with_screening(
        self, screen_runtime: Runtime, region: WindowRegion
    ) -> _PatchResults:
        logits = self._compute_screening_logits(screen_runtime, region)
        roi_mask = compute_roi_mask(logits, self.min_screened_score)
        verification_region = get_verification_region(region)
        verification_patches = verification_region.split_to_fit(MAX_ATLAS_SHAPE)
        patches = compute_patches(roi_mask, region, MAX_ATLAS_SHAPE)
        patch_results = self._run_atlases(plan_atlases(patches + verification_patches, region))
        if verification_patches[0] not in patch_results:  # The whole window was cheaper.
            return patch_results

        verification_result = self._combine_results(
            [patch_results.pop(patch) for patch in verification_patches], verification_region
        )
        missed_columns = find_missed_columns(
            roi_mask, region, verification_region, verification_result.segmentation_map
        )
        if not missed_columns.any():
            return patch_results
        patches = compute_patches(roi_mask | missed_columns, region, MAX_ATLAS_SHAPE)
        return self._run_atlases(plan_atlases(patches, region))

    def _compute_screening_logits(
        self, screen_runtime: Runtime, region: WindowRegion
    ) -> FloatArray:
        """Return [rows, columns, 1] logits of the grid cells, minus infinity beside the strip."""
        pixels = self.band.crop_region(region.input_box)
        input_height, _ = get_screen_input_shape(self.band, region)
        if padding_rows := input_height - len(pixels):
            pixels = np.pad(pixels, [(0, padding_rows), (0, 0)], constant_values=PAD_GRAY_LEVEL)
        logits = screen_runtime.run_inference(pixels)[0][: region.shape[0] // GRID_PX]
        if self.strip_edges:
            touches_strip = self.strip_edges.compute_cell_mask(
                region.input_box, GRID_PX, inset_px=-GRID_PX / 2
            )
            logits[~touches_strip] = -np.inf
        return logits

    def _run_atlases(self, atlases: list[PatchAtlas]) -> _PatchResults:
        # Idle threads share the work. Otherwise every later window would wait for a crowded one.
        first_atlas, *other_atlases = atlases
        futures = [self.executor.submit(self._run_atlas, atlas) for atlas in other_atlases]
        patch_results = self._run_atlas(first_atlas)
        # An atlas that no thread has started is run here. Waiting only for those that are already
        # running cannot deadlock the pool.
        outcomes = [
            self._run_atlas(atlas) if future.cancel() else future
            for atlas, future in zip(other_atlases, futures, strict=True)
        ]
        for outcome in outcomes:
            patch_results.update(outcome.result() if isinstance(outcome, Future) else outcome)
        return patch_results

    def _run_atlas(self, atlas: PatchAtlas) -> _PatchResults:
        outputs = self.runtime.run_inference(atlas.render_pixels(self.band))
        *heads, segmentation_map = outputs[: len(OUTPUT_NAMES)]
        candidates, source_cells = decode_heads(heads, self.anchors, self.thresholds)
        return atlas.split_outputs(candidates, source_cells, segmentation_map)

    def _combine_results(self, results: list[WindowResult], region: WindowRegion) -> WindowResult:
        """Combine the results of the patches of `region`, and drop what lies beside the strip."""
        candidates = Detections.join_parts(result.candidates for result in results)
        segmentation_map = assemble_segmentation_map(
            results, region.valid_box, len(self.thresholds)
        )
        if self.strip_edges:
            candidates = candidates[self.strip_edges.contains_box_centers(candidates.xyxy)]
            strip_mask = self.strip_edges.compute_cell_mask(region.valid_box, SEGMENTATION_STRIDE)
            segmentation_map[~strip_mask] = -np.inf
        left, top, _, _ = region.valid_box
        return WindowResult(candidates, segmentation_map, (left, top))
