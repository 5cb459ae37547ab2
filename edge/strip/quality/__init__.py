"""Strip edge detection, image quality checks and row coverage."""
