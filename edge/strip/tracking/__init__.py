"""Merging of detections into defects, and tracking of defects as events."""
