"""Coil grading: product rules, periodic defects and the verdict."""
