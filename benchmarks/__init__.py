"""Benchmarks of throughput, latency and memory. Run them on an otherwise idle machine."""
