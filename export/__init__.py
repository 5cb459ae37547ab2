"""Workstation tools: network definitions, training, evaluation and conversion to bundles."""

import os

import edge  # noqa: F401  (disables the inference runtimes' telemetry)

# By default, torch's idle OpenMP threads spin for milliseconds. If another program is busy, they
# keep the working threads off the cores and training takes five times as long. The variable is read
# when torch is imported, so it must be set first.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
