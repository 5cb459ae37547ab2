"""Export of reviewed events and clean tiles as a YOLO training dataset."""
