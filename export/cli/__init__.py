"""The `edge-train` and `edge-export` commands.

Each command imports torch and other heavy modules inside its function, so that `--help` and usage
errors appear immediately, even without the optional dependencies.
"""
