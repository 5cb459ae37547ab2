"""Conversion of a trained model to a bundle for one hardware target."""
