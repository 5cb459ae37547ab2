"""Training of detection and screening networks. `pipeline.train_model` is the entry point."""
