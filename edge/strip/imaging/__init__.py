"""Pixel buffers for event crops, the live view and coil thumbnails."""
