"""Detection of defects in grayscale rows: tiling, screening, suppression and anomaly detection.

The package uses three coordinate frames. All are in pixels, with x across the strip and y along it.

- Strip coordinates: x is the camera column and y is the row number in the stream or image.
- Band coordinates: indices into `Band.padded_pixels`, whose origin is at strip position
  (`-MARGIN_PX`, `Band.top_row`).
- Window coordinates: indices into one network input, with the origin at its top left corner.

A segment is a run of consecutive rows with no gap. A still image is a segment of its own.
"""
