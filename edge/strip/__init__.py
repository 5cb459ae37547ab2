"""Strip logic: row positions, image quality, defect tracking and coil grading.

This package does no I/O and reads no clock. Callers pass in timestamps, in seconds on a monotonic
clock.

It uses three coordinate frames. In all of them, x runs across the strip and y along it.

- Coil pixels: x is the camera's column and y is the row count since the coil's head. Boxes are
  `(x0, y0, x1, y1)` with exclusive ends.
- Segmentation cells: indices into a segmentation map, which has one cell per
  `SEGMENTATION_STRIDE` pixels on each axis.
- Physical positions: meters from the coil's head, and millimeters from the drive-side edge.
"""
