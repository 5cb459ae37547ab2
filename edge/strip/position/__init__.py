"""Conversion from camera rows and PLC signals to positions on a coil."""
