"""The defect classes that every detector finds from geometry alone, without training."""

HOLE_CLASS_NAME = "hole"
EDGE_DEFECT_CLASS_NAME = "edge_defect"
GEOMETRIC_CLASS_NAMES = (HOLE_CLASS_NAME, EDGE_DEFECT_CLASS_NAME)
DEFAULT_GEOMETRIC_THRESHOLD = 0.5
