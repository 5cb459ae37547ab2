"""Model bundles, the runtimes that execute them, and decoding of the network outputs."""
