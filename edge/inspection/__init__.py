"""The pipeline of one camera: from its frames, through the detector, to records and status."""
