"""Detection of the geometric classes `hole` and `edge_defect`, which need no training.

An opening is a region in which the camera sees the background in place of steel. It has a sharp
outline and a uniform gray level: dark in front light, and bright in backlight.
"""
