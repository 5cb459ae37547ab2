"""Measures a model's accuracy, speed and activation ranges on labeled images."""
