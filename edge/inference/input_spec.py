"""The geometry of a network input, shared by tiling, the runtimes and the exporter."""

GRID_PX = 32
"""The coarsest stride. Windows start and end on it, so that all windows share one grid."""

CONTEXT_PX = 96
"""The pixels that a window includes beyond each inner boundary of its valid region."""

BAND_STEP_ROWS = 2048
"""The rows by which one full band advances on the previous one."""

BAND_ROWS = BAND_STEP_ROWS + 2 * CONTEXT_PX
"""The height of a full band, with its context."""

MAX_WINDOW_WIDTH_PX = 2560
"""With `BAND_ROWS`, this bounds a window's memory. The network needs about 30 bytes per pixel."""

PAD_GRAY_LEVEL = 128

MARGIN_PX = 32
"""Gray padding before a segment's first row and column, where the networks detect poorly."""

SCREEN_OUTPUT_NAME = "screen"
"""The screening network's output: for each grid cell, the logit that it holds a detection."""
