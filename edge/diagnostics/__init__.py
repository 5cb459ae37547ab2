"""The checks of `edge-inspect check`, and the measurement of `edge-inspect bench`."""
