"""Selection and packing of the regions of a window that need the full network."""
