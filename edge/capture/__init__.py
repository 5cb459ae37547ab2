"""Sources of grayscale frames: cameras, GStreamer pipelines, image files and the simulator."""
