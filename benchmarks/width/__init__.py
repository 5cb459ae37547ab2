"""Scaling of every command from small to large inputs: `python -m benchmarks.width`.

Cost should grow no faster than the work, so compare the CPU time per unit between cases.
"""
