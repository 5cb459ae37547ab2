"""Detection in image files that are independent of each other, for the `detect` command."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from edge.capture.bit_depth import BitDepthConverter
from edge.capture.images import list_images, read_image
from edge.common.annotation import draw_detections
from edge.common.errors import UserError
from edge.detection.detector import Detector
from edge.detection.image_job import ImageInput, ImageResult
from edge.strip.quality.image_analysis import find_strip_edges

log = logging.getLogger(__name__)

DETECTION_FIELDS = ("image", "class", "score", "box")
"""The keys of each output record."""
_ANNOTATED_SIDE_PX = 600
"""A small image is enlarged by a whole factor, up to this size, before it is annotated."""


class BatchDetection:
    """An iterable of one record for each detection. Unreadable images are logged and counted.

    Args:
        paths: Image files, or directories of them.
        detector: The detector.
        bit_depth: The significant bits of 16-bit images, or None to infer them.
        output_directory: Where to save an annotated copy of each image, if anywhere.

    Raises:
        UserError: If a path does not exist, or `output_directory` holds an input image.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        detector: Detector,
        bit_depth: int | None = None,
        output_directory: Path | None = None,
    ) -> None:
        self.unreadable_count = 0
        self._detector = detector
        self._output_directory = output_directory
        self._used_filenames: set[str] = set()
        self._image_files: list[tuple[Path, BitDepthConverter]] = []
        for path in paths:
            if not path.exists():
                raise UserError(f"{path} does not exist: give image files or directories of them")
            converter = BitDepthConverter(bit_depth)
            image_paths = list_images(path) if path.is_dir() else [path]
            self._image_files += [(image_path, converter) for image_path in image_paths]
        if output_directory:
            input_directories = {path.parent.resolve() for path, _ in self._image_files}
            if output_directory.resolve() in input_directories:
                raise UserError(
                    f"--draw {output_directory} holds the input images: choose another directory"
                )
            output_directory.mkdir(parents=True, exist_ok=True)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        pending_paths: deque[Path] = deque()
        for result in self._detector.detect_images(self._read_images(pending_paths)):
            path = pending_paths.popleft()
            if self._output_directory:
                output_path = self._output_directory / self._reserve_filename(path)
                self._save_annotated_image(result, output_path)
            for box, score, class_id in result.detections:
                yield {
                    "image": str(path),
                    "class": self._detector.classes[class_id],
                    "score": round(score, 4),
                    "box": box,
                }

    def _read_images(self, pending_paths: deque[Path]) -> Iterator[ImageInput]:
        """Yield each readable image, after appending its path to `pending_paths`."""
        has_anomaly_model = self._detector.anomaly_model is not None
        for path, converter in self._image_files:
            try:
                pixels = read_image(path, converter)
            except UserError as error:
                log.error("%s", error)
                self.unreadable_count += 1
                continue
            pending_paths.append(path)
            yield ImageInput(pixels, find_strip_edges(pixels, has_anomaly_model=has_anomaly_model))

    def _save_annotated_image(self, result: ImageResult, output_path: Path) -> None:
        scale = max(1, _ANNOTATED_SIDE_PX // max(result.pixels.shape))
        annotated_image = draw_detections(
            result.pixels, result.detections, self._detector.classes, scale=scale
        )
        annotated_image.save(output_path, compress_level=1)

    def _reserve_filename(self, image_path: Path) -> str:
        """Return a unique name, since images in two directories or formats may share a stem."""
        filename, copy_number = f"{image_path.stem}.marked.png", 1
        while filename in self._used_filenames:
            copy_number += 1
            filename = f"{image_path.stem}-{copy_number}.marked.png"
        self._used_filenames.add(filename)
        return filename
